package gateway

import (
	"math"
	"net/http"

	"example.com/seqstream/broker/internal/cluster"
	"example.com/seqstream/internal/api"
	"example.com/seqstream/internal/limits"
	"example.com/seqstream/schema"
)

func (r *request) applySchema() (api.Schema, error) {
	p := r.params("force", "ifVersion")
	change := cluster.SchemaChange{Force: p.flag("force"), IfVersion: p.number("ifVersion", cluster.AnyVersion, 0, math.MaxInt64)}
	if p.err != nil {
		return api.Schema{}, p.err
	}
	body, err := r.body()
	if err != nil {
		return api.Schema{}, err
	}
	switch change.Schema, err = schema.Parse(body); {
	case len(body) > limits.SchemaBytes:
		return api.Schema{}, api.Errorf(api.TooLarge, "%v", err)
	case err != nil:
		return api.Schema{}, api.Errorf(api.Invalid, "%v", err)
	}
	return r.cluster.ApplySchema(r.Context(), change)
}

func (r *request) showSchema() (api.Schema, error) {
	err := r.cluster.Refresh(r.Context())
	c := r.cluster.Catalog()
	return api.Schema{Version: c.Version, Schema: c.Schema, Warnings: c.Schema.Advise(c.Schema), Change: r.cluster.Progress()}, err
}

func (r *request) status() (api.Cluster, error) { return r.cluster.Status(r.Context()), nil }

func (r *request) replicas() (api.Replicas, error) {
	p := r.params("digests")
	digests := p.flag("digests")
	if p.err != nil {
		return api.Replicas{}, p.err
	}
	return r.cluster.Replicas(r.Context(), digests)
}

type probe struct {
	OK bool `json:"ok"`
}

func alive(w http.ResponseWriter, _ *http.Request) { reply(w, http.StatusOK, probe{true}) }

func (r *request) ready() (probe, error) {
	if err := r.cluster.Ready(); err != nil {
		return probe{}, api.Errorf(api.Unavailable, "%v", err)
	}
	return probe{true}, nil
}
