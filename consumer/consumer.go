package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"example.com/seqstream/client"
	"example.com/seqstream/internal/catalog"
	"example.com/seqstream/internal/link"
	"example.com/seqstream/internal/suggest"
	"example.com/seqstream/schema"
)

// Handler is called for one commit at a time within a shard, and concurrently for
// different shards. After an error it is called again with the same commit.
//
// When the consumer stops or loses the shard, the handler gets 30 seconds to finish
// before its context ends.
type Handler func(ctx context.Context, commit Commit) error

// Start is where a shard begins that has no position yet.
type Start int

const (
	// FromEarliest is the oldest commit that is still kept.
	FromEarliest Start = iota
	// FromLatest is the next commit.
	FromLatest
	// FromSnapshot gives the current rows, in pages between the commits that follow.
	FromSnapshot
)

// Config describes a consumer. With neither Group nor Store, it keeps no position.
type Config struct {
	// Tables names the tables and event topics to read. The default is all. A commit
	// that touches none of them is passed over, for the whole Group.
	Tables []string
	// Topic, in place of Tables, names one table or event topic to read through its own
	// topic, and not through seqstream.changes. So it suits a user who may read only
	// that. A soft delete has no document there, the positions are not those of Tables,
	// and Merge, FromSnapshot and a compacted table are refused. So is FromLatest, if a
	// Group has the positions.
	Topic string
	From  Start

	// Group is a Kafka consumer group. Its processes share the shards, it stores
	// their positions, and retention spares what it has yet to read.
	Group string
	// Store, if set, has the positions. A Group then only mirrors them.
	Store Store
	// SessionTimeout is how long a silent process keeps its shards. The default is
	// 10 seconds.
	SessionTimeout time.Duration

	// Merge gives one stream, by commit timestamp and then by shard. It waits while
	// any shard is down. In a Group, one process reads and the others stand by.
	Merge bool

	// Attempts is how often a commit is tried, with pauses that double from 0.1 to 10
	// seconds. The default is 10. An outage of seqstream itself uses up none.
	Attempts int
	// OnFailure decides on a commit that has used them up. If it returns nil, say
	// after storing a dead letter, the commit is skipped. Without it, Run stops with
	// a [HandlerError]. It does so at once, and skips nothing, if the handler's error is
	// a [client.ErrUnauthenticated] or a [client.ErrForbidden].
	OnFailure func(ctx context.Context, commit Commit, err error) error
	// OnConsistent is called once, when every shard has a position and no snapshot
	// is left, whichever process took it.
	OnConsistent func()

	// Logger defaults to slog.Default.
	Logger *slog.Logger
}

// run is one call of Run.
type run struct {
	Config
	client *client.Client
	handle Handler
	shards int
	seeds  []string
	// topic is the one that is read.
	topic   string
	topicID topicID
	doubts  doubts
	// kafka is the group's member, if there is a group.
	kafka  *kgo.Client
	schema atomic.Pointer[schema.Schema]
	// unsettled holds the shards that may have a snapshot left, if there is no group.
	settling  sync.Mutex
	unsettled map[int]bool
}

// Run consumes until ctx ends, and then stores its positions and returns nil. It
// sits out failures of the cluster. It stops early with a [LostError], a
// [HandlerError], a [client.ErrUnauthenticated], a [client.ErrForbidden], or an error
// of the configuration or the Store.
//
// It connects to the Kafka ports with c's TLS settings and credentials.
func Run(ctx context.Context, c *client.Client, config Config, handle Handler) error {
	config.Attempts = cmp.Or(config.Attempts, 10)
	config.SessionTimeout = cmp.Or(config.SessionTimeout, 10*time.Second)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	r := &run{Config: config, client: c, handle: handle, topic: cmp.Or(config.Topic, catalog.ChangesTopic), doubts: make(doubts, 1)}
	ctx, stop := context.WithCancel(ctx)
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error { return r.watchCredentials(ctx) })
	both.Go(func() error {
		defer stop()
		return r.nameGrant(ctx, r.consume(ctx))
	})
	return both.Wait()
}

func (r *run) consume(ctx context.Context) error {
	err := r.prepare(ctx)
	switch {
	case err != nil:
		return unlessStopped(ctx, err)
	case r.Group != "":
		return r.join(ctx)
	}
	if r.kafka, err = r.dial(); err != nil {
		return err
	}
	defer r.kafka.Close()
	shards, ctx := errgroup.WithContext(ctx)
	for id := range r.shards {
		shards.Go(func() error { return r.work(ctx, id) })
	}
	return shards.Wait()
}

// work consumes a shard until ctx ends. The whole of a merged stream goes with shard 0.
func (r *run) work(ctx context.Context, shard int) error {
	var err error = errMoved
	for errors.Is(err, errMoved) {
		switch {
		case !r.Merge:
			err = r.follow(ctx, shard)
		case shard == 0:
			err = r.merge(ctx)
		default:
			return nil
		}
	}
	return unlessStopped(ctx, err)
}

// unlessStopped drops an error that only says that ctx has ended.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return nil
	}
	return err
}

var errMergedSnapshot = errors.New("consumer: a snapshot's rows have no timestamps, so they cannot be merged")

func (r *run) prepare(ctx context.Context) error {
	if r.Merge && r.From == FromSnapshot {
		return errMergedSnapshot
	}
	if err := r.checkTopic(); err != nil {
		return err
	}
	var cluster client.Cluster
	// At the start, a certificate that is refused is likelier a wrong setting than an outage.
	err := r.retry(ctx, "reach the cluster", func(err error) bool { return whilePassing(err) && link.Advice(err) == "" }, func() (err error) {
		cluster, err = r.client.Cluster(ctx)
		return err
	})
	if err != nil {
		return err
	}
	for _, node := range cluster.Nodes {
		r.seeds = append(r.seeds, node.Kafka)
	}
	if r.shards = len(cluster.Shards); r.Topic != "" {
		r.Tables = []string{r.Topic}
		if r.topicID, r.shards, err = r.describeTopic(ctx); err != nil {
			return err
		}
	}
	r.unsettled = make(map[int]bool)
	for id := range r.shards {
		r.unsettled[id] = true
	}
	return r.checkTables(ctx)
}

func (r *run) checkTables(ctx context.Context) error {
	s, err := r.readSchema(ctx)
	if err != nil {
		return err
	}
	var published []string
	for name, table := range s.Tables {
		if table.CommitOrdered {
			published = append(published, name)
		}
	}
	for name := range s.Events {
		published = append(published, name)
	}
	slices.Sort(published)
	for _, name := range r.Tables {
		if !slices.Contains(published, name) {
			return ownError(fmt.Sprintf("%q is neither a commitOrdered table nor an event topic that the user has a grant on%s", name, suggest.Closest(name, published)))
		}
	}
	return r.checkWhole(s)
}

func (r *run) wants(table string) bool { return len(r.Tables) == 0 || slices.Contains(r.Tables, table) }

func (r *run) readSchema(ctx context.Context) (*schema.Schema, error) {
	var applied client.AppliedSchema
	err := r.retry(ctx, "read the schema", whilePassing, func() (err error) {
		if applied, err = r.client.Schema(ctx); err != nil {
			return err
		}
		return r.checkSeesEveryTable(ctx)
	})
	if err == nil {
		r.schema.Store(&applied.Schema)
	}
	return &applied.Schema, err
}

func (r *run) dial(options ...kgo.Opt) (*kgo.Client, error) {
	l := link.Of(r.client)
	return kgo.NewClient(append(options, kgo.SeedBrokers(r.seeds...), kgo.DialTLSConfig(l.TLS), kgo.SASL(l.SASL...), kgo.WithHooks(r.doubts),
		kgo.ClientID("seqstream-consumer"), kgo.MetadataMinAge(250*time.Millisecond), kgo.RetryBackoffFn(backoff))...)
}

// backoff stays short for as long as an election takes, which franz-go's would overshoot.
func backoff(failures int) time.Duration {
	return min(time.Duration(failures)*50*time.Millisecond, time.Second)
}
