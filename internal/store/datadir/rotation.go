package datadir

import "strings"

// rotationFile copies a fact from the store, so that `shoal token` needs no running manager.
const rotationFile = "rotation"

// Rotation returns the name of the present join token, which is empty for the first.
func (d *Dir) Rotation() (string, error) {
	name, err := readIfAny(d.file(rotationFile))
	return strings.TrimSpace(string(name)), err
}

// KeepRotation records the name of the present join token.
func (d *Dir) KeepRotation(name string) error {
	if known, err := d.Rotation(); err == nil && known == name {
		return nil
	}
	return d.write(rotationFile, []byte(name+"\n"))
}
