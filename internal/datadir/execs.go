package datadir

// Execs is the folder in which a manager notes the execs whose output is open or was cut.
func (d *Dir) Execs() string { return d.file("execs") }
