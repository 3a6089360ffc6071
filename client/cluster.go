package client

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"example.com/seqstream/seq"
)

// Cluster is the state of the nodes and the shards.
type Cluster struct {
	ID string `json:"id"`
	// Healthy says that every node is up, and that every shard has a leader and
	// just the replicas that it should. If not, Problems says why.
	Healthy  bool     `json:"healthy"`
	Problems []string `json:"problems"`
	// Format is the newest that every node has been seen to read. No older release
	// can be a member.
	Format int     `json:"format"`
	Nodes  []Node  `json:"nodes"`
	Shards []Shard `json:"shards"`
	// Metadata is the group of the schema and the global tables. Its ID is -1.
	Metadata Shard `json:"metadata"`
}

// Node is a member of the cluster. Its addresses are HOST:PORT.
type Node struct {
	ID    int    `json:"id"`
	HTTP  string `json:"http"`
	Kafka string `json:"kafka"`
	Peer  string `json:"peer"`
	Zone  string `json:"zone"`
	Up    bool   `json:"up"`
	// State is active, draining or leaving.
	State string `json:"state"`
	// Release and Format are what the node runs, and the newest format that it reads.
	Release string `json:"release"`
	Format  int    `json:"format"`
}

// Shard is a Raft group. It names nodes by their IDs.
type Shard struct {
	ID int `json:"id"`
	// Leader is 0 during an election. It hands over to PreferredLeader, unless that is 0.
	Leader          int `json:"leader"`
	PreferredLeader int `json:"preferredLeader"`
	// Replicas have votes, Joining are being copied, and Leaving are to go.
	Replicas  []int     `json:"replicas"`
	Joining   []Joining `json:"joining"`
	Leaving   []int     `json:"leaving"`
	CommitSeq seq.Seq   `json:"commitSeq"`
}

// Joining is a replica that is catching up.
type Joining struct {
	Node int `json:"node"`
	// TotalBytes is 0 unless a snapshot is on its way.
	SentBytes     int64  `json:"sentBytes"`
	TotalBytes    int64  `json:"totalBytes"`
	EntriesBehind uint64 `json:"entriesBehind"`
}

// Cluster returns the cluster as one of its nodes sees it.
func (c *Client) Cluster(ctx context.Context) (Cluster, error) {
	return send[Cluster](ctx, c, request{method: http.MethodGet, path: "/v1/cluster", shard: anyShard})
}

func (c *Client) amend(ctx context.Context, path string) (Cluster, error) {
	return send[Cluster](ctx, c, request{method: http.MethodPost, path: path, shard: anyShard, writes: true})
}

// DrainNode moves a node's leaders to others, and its replicas as far as others can
// take them.
//
// Like the other changes of placement, it returns once the change is decided, which
// the cluster then carries out. One that would cost a shard its quorum fails with
// [ErrConditionFailed].
func (c *Client) DrainNode(ctx context.Context, node int) (Cluster, error) {
	return c.amend(ctx, fmt.Sprintf("/v1/nodes/%d/drain", node))
}

// ResumeNode undoes DrainNode, or a RemoveNode that is still under way.
func (c *Client) ResumeNode(ctx context.Context, node int) (Cluster, error) {
	return c.amend(ctx, fmt.Sprintf("/v1/nodes/%d/resume", node))
}

// RemoveNode takes a node out of the cluster for good, whether it is up or not.
func (c *Client) RemoveNode(ctx context.Context, node int) (Cluster, error) {
	return c.amend(ctx, fmt.Sprintf("/v1/nodes/%d/remove", node))
}

// MoveReplica takes a shard's replica from one node to another.
func (c *Client) MoveReplica(ctx context.Context, shard, from, to int) (Cluster, error) {
	return c.amend(ctx, fmt.Sprintf("/v1/shards/%d/move?from=%d&to=%d", shard, from, to))
}

// MoveLeader makes a node the shard's preferred leader.
func (c *Client) MoveLeader(ctx context.Context, shard, node int) (Cluster, error) {
	return c.amend(ctx, fmt.Sprintf("/v1/shards/%d/lead?node=%d", shard, node))
}

// RebuildReplica has a node erase its replica of a shard, and copy it from the others.
func (c *Client) RebuildReplica(ctx context.Context, shard, node int) (Cluster, error) {
	return c.amend(ctx, fmt.Sprintf("/v1/shards/%d/rebuild?node=%d", shard, node))
}

// ShardCheck compares a shard's replicas at one place in its log.
type ShardCheck struct {
	Shard int `json:"shard"`
	// Equal says that every replica gave the same digest.
	Equal    bool            `json:"equal"`
	Replicas []ReplicaDigest `json:"replicas"`
}

// ReplicaDigest is the hash of all that a replica holds, or why there is none.
type ReplicaDigest struct {
	Node   int    `json:"node"`
	Digest string `json:"digest,omitzero"`
	Error  string `json:"error,omitzero"`
}

// CheckShard has each replica of a shard read and hash all its data, while writes
// go on. Shard -1 is the metadata group.
func (c *Client) CheckShard(ctx context.Context, shard int) (ShardCheck, error) {
	return send[ShardCheck](ctx, c, request{method: http.MethodPost, path: fmt.Sprintf("/v1/shards/%d/check", shard), shard: anyShard, lasts: 24 * time.Hour})
}
