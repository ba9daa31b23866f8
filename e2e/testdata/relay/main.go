// Relay is the plainest TCP relay, for the gateway to be measured against: relay FROM TO.
package main

import (
	"io"
	"log"
	"net"
	"os"
)

func main() {
	listener, err := net.Listen("tcp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	for {
		client, err := listener.Accept()
		if err != nil {
			log.Fatal(err)
		}
		server, err := net.Dial("tcp", os.Args[2])
		if err != nil {
			log.Fatal(err)
		}
		go pass(client, server)
		go pass(server, client)
	}
}

func pass(dst, src net.Conn) {
	_, _ = io.Copy(dst, src)
	_ = dst.Close()
}
