package datadir

// Views is the folder in which a manager keeps its last view of each node.
func (d *Dir) Views() string { return d.file("views") }
