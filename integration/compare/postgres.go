//go:build linux

package main

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	postgresTables = `
		CREATE TABLE docs (id bigserial PRIMARY KEY, key text NOT NULL, owner text NOT NULL, doc jsonb NOT NULL);
		CREATE INDEX ON docs (owner);
		CREATE TABLE outbox (id bigserial PRIMARY KEY, key text NOT NULL, payload jsonb NOT NULL);`

	// Each write is one prepared statement, which is one round trip and one commit.
	insertOne  = `INSERT INTO docs (key, owner, doc) VALUES ($1, $2, $3)`
	insertMany = `INSERT INTO docs (key, owner, doc) SELECT $1, * FROM unnest($2::text[], $3::jsonb[])`
)

func withOutbox(insert string) string {
	return `WITH written AS (` + insert + ` RETURNING key, doc) INSERT INTO outbox (key, payload) SELECT key, doc FROM written`
}

func postgresWithOutbox(ctx context.Context, r *rig) (*system, error) {
	pool, err := startPostgres(ctx, r)
	return &system{write: inserter(pool, withOutbox(insertOne), withOutbox(insertMany))}, err
}

func inserter(pool *pgxpool.Pool, one, many string) func(context.Context, []document) error {
	return func(ctx context.Context, batch []document) error {
		if len(batch) == 1 {
			_, err := pool.Exec(ctx, one, batch[0].Key, batch[0].Owner, batch[0].json())
			return err
		}
		owners, texts := make([]string, len(batch)), make([][]byte, len(batch))
		for i, d := range batch {
			owners[i], texts[i] = d.Owner, d.json()
		}
		_, err := pool.Exec(ctx, many, batch[0].Key, owners, texts)
		return err
	}
}

// startPostgres gives it the memory for all its data, and keeps checkpoints out of the trial.
func startPostgres(ctx context.Context, r *rig) (*pgxpool.Pool, error) {
	initdb, err := installed(ctx, "/usr/lib/postgresql/*/bin/initdb", "postgresql")
	if err != nil {
		return nil, err
	}
	dir, address := r.data("postgres"), r.ports.Address()
	owner, err := postgresOwner(r, dir)
	if err != nil {
		return nil, err
	}
	host, port, _ := net.SplitHostPort(address)
	create := exec.CommandContext(ctx, initdb, "--pgdata", dir, "--username", "bench", "--auth", "trust", "--locale", "C", "--encoding", "UTF8")
	server := exec.CommandContext(ctx, filepath.Join(filepath.Dir(initdb), "postgres"), "-D", dir, "-h", host, "-p", port, "-k", dir,
		"--synchronous_commit=on", "--wal_level=logical", "--shared_buffers=2GB", "--max_wal_size=16GB")
	create.SysProcAttr, server.SysProcAttr, create.Dir, server.Dir = owner, owner, dir, dir
	if err := finish(create); err != nil {
		return nil, err
	}
	if err := r.serve("postgres", server, syscall.SIGQUIT); err != nil { // which also ends its children
		return nil, err
	}
	pool, err := pgxpool.New(ctx, "postgres://bench@"+address+"/postgres?sslmode=disable&pool_max_conns=64")
	if err != nil {
		return nil, err
	}
	r.closers = append(r.closers, pool.Close)
	if err = await(ctx, pool.Ping); err == nil {
		_, err = pool.Exec(ctx, postgresTables)
	}
	return pool, err
}

// postgresOwner makes dir for the user who runs the server, which refuses to be root.
func postgresOwner(r *rig, dir string) (*syscall.SysProcAttr, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil || os.Getuid() != 0 {
		return nil, err
	}
	account, err := user.Lookup("postgres")
	if err != nil {
		return nil, err
	}
	uid, badUID := strconv.Atoi(account.Uid)
	gid, badGID := strconv.Atoi(account.Gid)
	return &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}},
		errors.Join(badUID, badGID, os.Chmod(r.dir, 0o711), os.Chown(dir, uid, gid))
}
