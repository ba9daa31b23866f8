package datadir

// Ends is the file in which a manager keeps the ends of containers that no primary has recorded yet.
func (d *Dir) Ends() string { return d.file("ends.json") }
