package cluster

// The charter holds the secret by which members know each other, so a node is given it
// in two ways only. A founder shows the ticket whose stub it gave at the founding. That
// needs no leader, and no password that a quicker founder may have set meanwhile. Any
// other node joins, which puts it in the roster, and needs the admin's password once
// there are users.

import (
	"context"
	"crypto/hmac"
	"slices"

	"example.com/seqstream/broker/internal/datadir"
	"example.com/seqstream/broker/internal/peer"
	"example.com/seqstream/broker/internal/roster"
	"example.com/seqstream/internal/api"
)

func stubOf(ticket string) string { return peer.Sign(ticket, "stub") }

// charterFor tells all but a founder no more than that there is a cluster.
func (o *Options) charterFor(ticket string) *datadir.Charter {
	charter := o.Dir.Charter()
	if charter == nil || slices.Contains(charter.Stubs, stubOf(ticket)) {
		return charter
	}
	return &datadir.Charter{Cluster: charter.Cluster}
}

// voucherOf lets a node whose data was condemned come back without a password. Whoever
// overhears it gains no charter by it.
func voucherOf(charter *datadir.Charter, node roster.Node) string {
	return peer.Sign(charter.Secret, "voucher", node.String(), node.Peer)
}

func (c *Cluster) isVouchedFor(ask application) bool {
	return hmac.Equal([]byte(ask.Voucher), []byte(voucherOf(c.charter, ask.Self)))
}

// checkPassword asks the leader first, since this node may not have heard of the first user.
func (c *Cluster) checkPassword(ctx context.Context, ask application) error {
	if err := c.Refresh(ctx); err != nil || c.Guard().IsOpen() {
		return err
	}
	switch {
	case !c.Access().Enabled():
		return api.Errorf(api.Unavailable, "node %d is waiting for the cluster's first user", c.options.Self.Node)
	case ask.Password == "":
		return api.Errorf(api.Unauthenticated, "the cluster has users, so a node joins it with the password of the user %s; give --admin-password-file or SEQSTREAM_ADMIN_PASSWORD", AdminUser)
	}
	login, err := c.Guard().Password(ctx, AdminUser, ask.Password)
	if err == nil && login.Rights().IsAdmin() {
		return nil
	} else if err != nil && api.AsError(err).Code.Passing() {
		return err
	}
	c.Guard().Warn(AdminUser, ask.Self.Peer, "a node that asked to join lacks the admin's password")
	return api.Errorf(api.Unauthenticated, "the cluster refuses this node's admin password; it must be the present one of the user %s, who must be a cluster admin", AdminUser)
}
