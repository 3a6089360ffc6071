package gateway

import (
	"net/http"

	"example.com/seqstream/internal/api"
)

func (r *request) status() (api.Cluster, error) { return r.cluster.Status(r.Context()), nil }

func (r *request) replicas() (api.Replicas, error) {
	p := r.params("digests")
	digests := p.flag("digests")
	if p.err != nil {
		return api.Replicas{}, p.err
	}
	if digests { // they are hashes of every row
		if err := r.admit(admins); err != nil {
			return api.Replicas{}, err
		}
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
