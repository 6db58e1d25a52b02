package backend

import (
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
	"k8s.io/apimachinery/pkg/util/validation"

	"dunnage.dev/dunnage/internal/sandbox/node"
	"dunnage.dev/dunnage/internal/sandbox/runtime"
)

// serveDNS answers on the node's address. It asks no other server.
func (b *Backends) serveDNS(network *runtime.Node) error {
	address := netip.AddrPortFrom(netip.MustParseAddr(node.IP), 53)
	packets, err := network.ListenPacket(address)
	if err != nil {
		return err
	}
	streams, err := network.Listen(address)
	if err != nil {
		return err
	}
	go func() {
		const longestPacket = 512 // A client asks again over TCP for a longer answer.
		for query := make([]byte, 4096); ; {
			n, from, err := packets.ReadFrom(query)
			if err != nil {
				return
			}
			if answer := b.answer(query[:n], from, longestPacket); answer != nil {
				_, _ = packets.WriteTo(answer, from) // The client asks again.
			}
		}
	}()
	go func() {
		for {
			conn, err := streams.Accept()
			if err != nil {
				return
			}
			go b.answerStream(conn)
		}
	}()
	return nil
}

func (b *Backends) answerStream(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	for length := uint16(0); binary.Read(conn, binary.BigEndian, &length) == nil; {
		query := make([]byte, length)
		if _, err := io.ReadFull(conn, query); err != nil {
			return
		}
		answer := b.answer(query, conn.RemoteAddr(), 1<<16-1)
		if _, err := conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(answer))), answer...)); err != nil {
			return
		}
	}
}

// answer returns nil for what is not a query.
func (b *Backends) answer(query []byte, from net.Addr, longest int) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return nil
	}
	question, err := parser.Question()
	if err != nil {
		return nil
	}
	reply := dnsmessage.Message{
		Header: dnsmessage.Header{
			ID: header.ID, Response: true, Authoritative: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
		},
		Questions: []dnsmessage.Question{question},
	}
	name := strings.ToLower(strings.TrimSuffix(question.Name.String(), "."))
	found, exists := b.lookUp(name)
	if !exists {
		reply.RCode = dnsmessage.RCodeNameError
		if client, err := netip.ParseAddrPort(from.String()); err == nil && b.isOutsideName(name) {
			b.node.NoteOutsideName(client.Addr(), name)
		}
	}
	reply.Answers = found.resources(question)
	packed, err := reply.Pack()
	if err != nil || len(packed) > longest {
		reply.Answers, reply.Truncated = nil, true
		packed, _ = reply.Pack() // The question was parsed, so it can be packed.
	}
	return packed
}

// isOutsideName tells a host on the internet from a short name of a Service that does not exist yet.
func (b *Backends) isOutsideName(name string) bool {
	dot := strings.LastIndex(name, ".")
	if dot < 0 || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return false
	}
	last := name[dot+1:]
	_, err := b.shared.Core().V1().Namespaces().Lister().Get(last)
	return err != nil && last != "svc" && last != "local" && last != "arpa"
}

func (r records) resources(question dnsmessage.Question) (resources []dnsmessage.Resource) {
	add := func(body dnsmessage.ResourceBody) {
		header := dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: 1}
		resources = append(resources, dnsmessage.Resource{Header: header, Body: body})
	}
	switch question.Type {
	case dnsmessage.TypeA:
		for _, ip := range r.addresses {
			add(&dnsmessage.AResource{A: ip.As4()})
		}
	case dnsmessage.TypeSRV:
		for _, target := range r.targets {
			if name, err := dnsmessage.NewName(target.host + "."); err == nil {
				add(&dnsmessage.SRVResource{Weight: 100, Port: uint16(target.port), Target: name})
			}
		}
	}
	return resources
}
