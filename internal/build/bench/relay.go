//go:build unix

package main

import (
	"bytes"
	"net"
	"time"
)

// relay passes each connection on to an address, half a round trip late in each
// direction. It works below TLS, so the handshake is delayed too. It ends with the listener.
func relay(listener net.Listener, address string, roundTrip time.Duration) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		server, err := net.Dial("tcp", address)
		if err != nil {
			_ = client.Close() // The client reports it.
			continue
		}
		go delay(client, server, roundTrip/2)
		go delay(server, client, roundTrip/2)
	}
}

// delay forwards each packet after its own delay, which adds latency without limiting bandwidth.
func delay(from, to net.Conn, by time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	packets := make(chan packet, 4096)
	go func() {
		defer close(packets)
		buffer := make([]byte, 64<<10)
		for {
			n, err := from.Read(buffer)
			packets <- packet{bytes.Clone(buffer[:n]), time.Now().Add(by)}
			if err != nil {
				return
			}
		}
	}()
	for p := range packets {
		time.Sleep(time.Until(p.due))
		if _, err := to.Write(p.data); err != nil {
			_ = from.Close()
		}
	}
	_ = to.Close()
}
