package broker

import (
	"example.com/seqstream/internal/budget"
	"example.com/seqstream/internal/limits"
)

// filesPerConnection shares the process's files out: a fifth for each port, one for
// calls to other nodes, and one for the store.
const filesPerConnection = 5

// limitConnections gives each port its limit. The setting is for clients, and a low
// one must not cut the node off from its peers.
func (p *ports) limitConnections(c *Config) {
	wanted, files := c.MaxConnections, budget.Files()
	most := max(files/filesPerConnection, 1)
	if wanted == 0 {
		wanted = min(limits.Connections, most)
	} else if wanted > most {
		c.Logger.Warn("the limit on open files allows fewer connections than asked for; raise it", "files", files, "connections", most)
	}
	p.http.limit, p.kafka.limit, p.peer.limit = min(wanted, most), min(wanted, most), min(max(wanted, limits.Connections), most)
}

func (p *ports) byName() map[string]*budget.Port {
	named := make(map[string]*budget.Port)
	for _, each := range p.all() {
		named[each.flag()] = each.limited
	}
	return named
}
