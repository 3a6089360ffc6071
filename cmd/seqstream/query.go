package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"example.com/seqstream/client"
	"example.com/seqstream/internal/document"
)

type queryOptions struct {
	client.Query
	where        string
	orderBy      []string
	shard        int
	all, explain bool
}

func queryCommand() *cobra.Command {
	var o queryOptions
	cmd := &cobra.Command{
		Use:   "query TABLE",
		Short: "Print the rows that match, one JSON object a line",
		Long: `Print the rows that match, one JSON object a line. With -o json, each page is
one object of page and next.

A where is {field: value} or {field: {eq|ne|gt|gte|lt|lte|in: value}}, with AND
and OR lists. A nested field is named as a.b.`,
		Example: `  seqstream query orders --shard-key d1 --where '{"status": "new"}' --order-by total:desc
  seqstream query orders --where '{"total": {"gte": 100}}' --explain`,
		Args: takes(1),
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&o.where, "where", "{}", "the condition, as `JSON`")
	flags.StringSliceVar(&o.orderBy, "order-by", nil, "`FIELD[:desc],...` to sort by")
	flags.StringVar(&o.ShardKey, "shard-key", "", "read only the rows of this `KEY`")
	flags.IntVar(&o.shard, "shard", 0, "read only this shard")
	flags.IntVarP(&o.Limit, "limit", "n", 100, "rows in a page")
	flags.StringVar(&o.Cursor, "cursor", "", "go on after the page that gave this `CURSOR`")
	flags.BoolVar(&o.all, "all", false, "print every page")
	flags.BoolVar(&o.IncludeDeleted, "include-deleted", false, "also find soft-deleted rows")
	flags.BoolVar(&o.AcrossShards, "across-shards", false, "allow a commitTs field in a query of every shard")
	flags.BoolVar(&o.explain, "explain", false, "run the query, and print how in place of its rows")
	return onCluster(cmd, func(ctx context.Context, r remote, args []string) (err error) {
		if err := refuseZero(cmd, "limit"); err != nil {
			return err
		}
		if o.Where, err = client.ParseWhere([]byte(o.where)); err != nil {
			return fmt.Errorf("%w; in a shell, put it in single quotes", err)
		}
		if flags.Changed("shard") {
			o.Shard = &o.shard
		}
		for _, item := range o.orderBy {
			field, descending := strings.CutSuffix(strings.TrimSpace(item), ":desc")
			o.OrderBy = append(o.OrderBy, client.Order{Field: strings.TrimSuffix(field, ":asc"), Descending: descending})
		}
		if o.explain {
			return r.explain(ctx, rawTable(args[0]), o.Query)
		}
		return r.query(ctx, rawTable(args[0]), o)
	})
}

type rawTable = client.Table[json.RawMessage]

func (r remote) query(ctx context.Context, table rawTable, o queryOptions) error {
	for {
		page, err := table.Query(ctx, r.Client, o.Query)
		if err != nil {
			return err
		}
		docs, next := make([]string, len(page.Rows)), "null"
		for i, row := range page.Rows {
			if docs[i] = printable(string(row.Doc)); !r.asJSON {
				r.linef("%s", docs[i])
			}
		}
		if o.Cursor = page.Next; page.Next != "" {
			next = document.Quote(page.Next)
		}
		if r.asJSON {
			r.linef(`{"page":[%s],"next":%s}`, strings.Join(docs, ","), next)
		}
		if err := r.Flush(); err != nil || page.Next == "" {
			return err
		}
		if !o.all {
			if !r.asJSON {
				r.notef("there are more rows: add --all, or --cursor %s", page.Next)
			}
			return nil
		}
	}
}

func (r remote) explain(ctx context.Context, table rawTable, q client.Query) error {
	plans, err := table.Explain(ctx, r.Client, q)
	switch {
	case err != nil:
		return err
	case r.asJSON:
		return printJSON(r.printer, plans)
	}
	var suggested []string
	for _, plan := range plans {
		how := fmt.Sprintf("index %s, %s", plan.Index, count(plan.Ranges, "range"))
		if plan.Scan {
			how = "no index, a scan by _id"
		}
		if plan.Sort {
			how += ", then a sort"
		}
		if r.linef("shard %d: %s; read %s", plan.Shard, how, count(plan.RowsRead, "row")); plan.SuggestedIndex != nil {
			suggested = plan.SuggestedIndex
		}
	}
	if suggested != nil {
		r.linef("an index on [%s] would serve this query", printable(strings.Join(suggested, ", ")))
	}
	return nil
}
