// Package tree copies a volume's folder exactly, through a stream: contents and holes, numeric owners, modes, times,
// hard and symbolic links, FIFOs, devices, sockets, and extended attributes, which include ACLs and capabilities.
// What cannot be copied exactly is an error that names the file. It needs Linux, and root for other users' files.
//
// Every system call names one entry of an open folder and follows no link. So a path may have any length, and neither
// a tree nor a stream can lead outside the folder.
//
// A context is checked between reads and writes. To end one that blocks, close the connection.
package tree

// Summary describes a tree.
type Summary struct {
	// Bytes is the data that would be sent: without holes, and once for all the hard links to a file.
	Bytes int64
	// Files counts the names below the root, of every kind.
	Files int64
	// Digest changes whenever anything in the tree is written, added, removed or has its metadata changed, but not
	// when it is read. It comes from inode numbers and times, so it compares only with another of the same folder.
	Digest string
}
