package gateway

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"example.com/seqstream/internal/testkit"
)

func TestOpenAPIListsEveryRoute(t *testing.T) {
	var spec struct {
		Paths map[string]map[string]yaml.Node
	}
	testkit.Check(t, yaml.Unmarshal(testkit.Must(os.ReadFile("../../../docs/openapi.yaml"))(t), &spec))
	var described []string
	for path, methods := range spec.Paths {
		for method := range methods {
			described = append(described, strings.ToUpper(method)+" "+strings.Replace(path, "{id}", "{id...}", 1))
		}
	}
	slices.Sort(described)
	if served := slices.Sorted(maps.Keys(New(t.Context(), testkit.Logger(t), nil).routes())); !slices.Equal(described, served) {
		t.Errorf("docs/openapi.yaml has\n%q\nand the gateway has\n%q", described, served)
	}
}
