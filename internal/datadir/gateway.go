package datadir

// GatewayFile is where a manager keeps who has the ports that several services publish.
func (d *Dir) GatewayFile() string { return d.file("gateway.json") }
