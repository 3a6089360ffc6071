package api

import "example.com/seqstream/seq"

// Cluster is the state of the nodes and the data shards.
type Cluster struct {
	ID      string `json:"id"`
	Healthy bool   `json:"healthy"`
	// Problems says why the cluster is not healthy.
	Problems []string `json:"problems"`
	Format   int      `json:"format"`
	Nodes    []Node   `json:"nodes"`
	Shards   []Shard  `json:"shards"`
	Metadata Shard    `json:"metadata"`
}

// Node is a member of the cluster.
type Node struct {
	ID      int    `json:"id"`
	HTTP    string `json:"http"`
	Kafka   string `json:"kafka"`
	Peer    string `json:"peer"`
	Zone    string `json:"zone"`
	Up      bool   `json:"up"`
	State   string `json:"state"`
	Release string `json:"release"`
	Format  int    `json:"format"`
}

// Shard is a group. Leader is 0 while it has none.
type Shard struct {
	ID              int       `json:"id"`
	Leader          int       `json:"leader"`
	PreferredLeader int       `json:"preferredLeader"`
	Replicas        []int     `json:"replicas"`
	Joining         []Joining `json:"joining"`
	Leaving         []int     `json:"leaving"`
	CommitSeq       seq.Seq   `json:"commitSeq"`
}

// Joining is a replica that is being copied, or has yet to get its vote.
type Joining struct {
	Node          int    `json:"node"`
	SentBytes     int64  `json:"sentBytes"`
	TotalBytes    int64  `json:"totalBytes"`
	EntriesBehind uint64 `json:"entriesBehind"`
}

// Check compares a group's replicas at one entry of its log.
type Check struct {
	Shard    int      `json:"shard"`
	Equal    bool     `json:"equal"`
	Replicas []Digest `json:"replicas"`
}

// Digest is the hash of a replica, or why there is none.
type Digest struct {
	Node   int    `json:"node"`
	Digest string `json:"digest,omitzero"`
	Error  string `json:"error,omitzero"`
}

// Replicas is one node's own account of what it holds.
type Replicas struct {
	Node     int       `json:"node"`
	Replicas []Replica `json:"replicas"`
}

// Replica is a node's copy of a shard. Shard -1 is the metadata group.
type Replica struct {
	Shard     int     `json:"shard"`
	Leading   bool    `json:"leading"`
	Term      uint64  `json:"term"`
	Applied   uint64  `json:"applied"`
	CommitSeq seq.Seq `json:"commitSeq"`
	// Digest is equal on replicas that have applied the same commands.
	Digest string `json:"digest,omitzero"`
}

// ClusterHeader carries the id of the cluster that a request is meant for. A
// node of another cluster answers 421 and does nothing.
const ClusterHeader = "Seqstream-Cluster"
