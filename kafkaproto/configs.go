package kafkaproto

// DescribeConfigs, versions 0 to 4; AlterConfigs, 0 to 2; IncrementalAlterConfigs,
// 0 and 1. A topic's configs can be changed, and a broker's only described.
// Version 1 of DescribeConfigs replaces "is default" with a source.

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"example.com/seqstream/internal/access"
	"example.com/seqstream/internal/topic"
)

type config = kmsg.DescribeConfigsResponseResourceConfig

func (c *conn) describeConfigs(ctx context.Context, req *kmsg.DescribeConfigsRequest, resp *kmsg.DescribeConfigsResponse) error {
	known, sure := c.freshTopics(ctx)
	for _, ask := range distinct(req.Resources, func(r kmsg.DescribeConfigsRequestResource) string { return r.ResourceType.String() + r.ResourceName }) {
		out := kmsg.DescribeConfigsResponseResource{ResourceType: ask.ResourceType, ResourceName: ask.ResourceName}
		switch t := known.Named(ask.ResourceName); {
		case ask.ResourceType == kmsg.ConfigResourceTypeBroker && ask.ResourceName != "" &&
			!slices.ContainsFunc(c.cluster.Metadata().Brokers, func(b Broker) bool { return strconv.Itoa(int(b.ID)) == ask.ResourceName }):
			out.ErrorCode, out.ErrorMessage = kerr.InvalidRequest.Code, new("no such broker is up")
		case ask.ResourceType == kmsg.ConfigResourceTypeBroker:
			out.Configs = c.describeBrokerConfigs(ask.ResourceName, ask.ConfigNames)
		case ask.ResourceType != kmsg.ConfigResourceTypeTopic:
			out.ErrorCode, out.ErrorMessage = kerr.InvalidRequest.Code, new("only topics and brokers have configs")
		case c.onTopic(access.See, known, ask.ResourceName) != 0:
			out.ErrorCode = kerr.TopicAuthorizationFailed.Code
		case t != nil:
			out.Configs = describeTopicConfigs(t, ask.ConfigNames)
		case sure:
			out.ErrorCode = kerr.UnknownTopicOrPartition.Code
		default:
			out.ErrorCode = kerr.RequestTimedOut.Code
		}
		for i := range out.Configs {
			if one := &out.Configs[i]; req.IncludeSynonyms {
				one.ConfigSynonyms = []kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{{Name: one.Name, Value: one.Value, Source: one.Source}}
			}
		}
		resp.Resources = append(resp.Resources, out)
	}
	return nil
}

// describeTopicConfigs describes those with the names, or all if there are none.
func describeTopicConfigs(t *topic.Topic, names []string) (configs []config) {
	for _, name := range slices.Sorted(maps.Keys(topic.Settings)) {
		one := config{Name: name, Value: new(t.Config(name)), ReadOnly: !t.IsOrdinary(), Source: kmsg.ConfigSourceDynamicTopicConfig, ConfigType: topic.Settings[name].Type}
		if _, set := t.Configs[name]; !set {
			one.IsDefault, one.Source = true, kmsg.ConfigSourceDefaultConfig
		}
		if len(names) == 0 || slices.Contains(names, name) {
			configs = append(configs, one)
		}
	}
	return configs
}

// brokerSettings gives the topic config that each is the default of.
var brokerSettings = map[string]string{
	"log.cleanup.policy": "cleanup.policy", "log.retention.ms": "retention.ms", "log.retention.bytes": "retention.bytes",
	"log.segment.bytes": "segment.bytes", "log.message.timestamp.type": "message.timestamp.type", "message.max.bytes": "max.message.bytes",
	"min.insync.replicas": "min.insync.replicas",
}

func (c *conn) describeBrokerConfigs(broker string, names []string) (configs []config) {
	if broker == "" { // the defaults that were set for the whole cluster
		return nil
	}
	settings := map[string]topic.Setting{
		"auto.create.topics.enable":  {Default: strconv.FormatBool(c.options.AutoCreateTopics), Type: kmsg.ConfigTypeBoolean},
		"num.partitions":             {Default: strconv.Itoa(defaultPartitions), Type: kmsg.ConfigTypeInt},
		"default.replication.factor": {Default: strconv.Itoa(len(c.cluster.Metadata().Shards[0].Replicas)), Type: kmsg.ConfigTypeInt},
	}
	for name, of := range brokerSettings {
		settings[name] = topic.Settings[of]
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if setting := settings[name]; len(names) == 0 || slices.Contains(names, name) {
			configs = append(configs, config{Name: name, Value: &setting.Default, ReadOnly: true, IsDefault: true, Source: kmsg.ConfigSourceDefaultConfig, ConfigType: setting.Type})
		}
	}
	return configs
}

func (e *editing) configure(of kmsg.ConfigResourceType, edit topic.Edit, answer func(topic.Result)) {
	if of == kmsg.ConfigResourceTypeTopic {
		e.add(edit, answer)
	} else {
		answer(topic.Refusal(kerr.InvalidRequest, "only a topic's configs can be changed"))
	}
}

func (c *conn) alterConfigs(ctx context.Context, req *kmsg.AlterConfigsRequest, resp *kmsg.AlterConfigsResponse) error {
	e := editing{conn: c}
	resp.Resources = make([]kmsg.AlterConfigsResponseResource, len(req.Resources))
	for i, ask := range req.Resources {
		edit := topic.Edit{Action: topic.Reconfigure, Name: ask.ResourceName}
		for _, one := range ask.Configs {
			edit.Configs = append(edit.Configs, topic.ConfigEdit{Name: one.Name, Value: one.Value})
		}
		e.configure(ask.ResourceType, edit, func(r topic.Result) {
			resp.Resources[i] = kmsg.AlterConfigsResponseResource{ErrorCode: r.Code, ErrorMessage: r.Message, ResourceType: ask.ResourceType, ResourceName: ask.ResourceName}
		})
	}
	e.run(ctx, req.ValidateOnly)
	return nil
}

func (c *conn) incrementalAlterConfigs(ctx context.Context, req *kmsg.IncrementalAlterConfigsRequest, resp *kmsg.IncrementalAlterConfigsResponse) error {
	e := editing{conn: c}
	resp.Resources = make([]kmsg.IncrementalAlterConfigsResponseResource, len(req.Resources))
	for i, ask := range req.Resources {
		edit := topic.Edit{Action: topic.Configure, Name: ask.ResourceName}
		for _, one := range ask.Configs {
			edit.Configs = append(edit.Configs, topic.ConfigEdit{Name: one.Name, Op: one.Op, Value: one.Value})
		}
		e.configure(ask.ResourceType, edit, func(r topic.Result) {
			resp.Resources[i] = kmsg.IncrementalAlterConfigsResponseResource{ErrorCode: r.Code, ErrorMessage: r.Message, ResourceType: ask.ResourceType, ResourceName: ask.ResourceName}
		})
	}
	e.run(ctx, req.ValidateOnly)
	return nil
}
