//go:build !linux

package sockets

func accessOf(string) (_ access, found bool) { return access{}, false }
