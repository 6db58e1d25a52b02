package plane

import (
	"errors"
	"net/url"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.uber.org/zap"
)

// etcdSocket is a file in the private directory. etcd wants it to look like host:port.
const etcdSocket = "localhost:2379"

func startEtcd() (mvcc.KV, error) {
	socket := []url.URL{{Scheme: "unix", Host: etcdSocket}}
	config := embed.NewConfig()
	config.Dir = "etcd"
	config.ListenClientUrls, config.AdvertiseClientUrls = socket, socket
	config.ListenPeerUrls, config.AdvertisePeerUrls = nil, socket
	config.InitialCluster = config.InitialClusterFromName(config.Name)
	config.EnableGRPCGateway = false
	config.UnsafeNoFsync = true
	// The only member still waits for an election timeout before it leads.
	config.TickMs, config.ElectionMs = 20, 100
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	etcd, err := embed.StartEtcd(config)
	if err != nil {
		return nil, err
	}
	select {
	case <-etcd.Server.ReadyNotify():
		return etcd.Server.KV(), nil
	case err := <-etcd.Err():
		return nil, err
	case <-time.After(startTimeout):
		return nil, errors.New("not ready in time")
	}
}
