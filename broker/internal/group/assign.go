package group

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"example.com/seqstream/internal/catalog"
)

const defaultAssignor = "uniform"

// An assignor gives each partition of the topics to one member that subscribes.
var assignors = map[string]func(members []*subscriber, sizes map[catalog.ID]int32){
	defaultAssignor: assignUniformly,
	"range":         assignRanges,
}

func subscribersOf(id catalog.ID, members []*subscriber) []*subscriber {
	return slices.DeleteFunc(slices.Clone(members), func(m *subscriber) bool { return !m.subscribed[id] })
}

// assignRanges splits each topic alone. Members with the same topics get the same
// indexes of each, which a join needs.
func assignRanges(members []*subscriber, sizes map[catalog.ID]int32) {
	members = slices.SortedFunc(slices.Values(members), func(a, b *subscriber) int {
		return cmp.Compare(cmp.Or(a.InstanceID, a.ID), cmp.Or(b.InstanceID, b.ID))
	})
	for _, m := range members {
		m.Target = nil
	}
	for _, id := range slices.Sorted(maps.Keys(sizes)) {
		takers := subscribersOf(id, members)
		for index := range sizes[id] {
			m := takers[int(index)*len(takers)/int(sizes[id])]
			m.Target = append(m.Target, partitionOf(id, index))
		}
	}
}

// assignUniformly evens out the members' loads, and moves only what it must.
func assignUniformly(members []*subscriber, sizes map[catalog.ID]int32) {
	owners, loads := make(map[partition]*subscriber), make(map[*subscriber]int)
	for _, m := range members {
		for _, p := range m.Target {
			if m.subscribed[p.topic()] && p.index() < sizes[p.topic()] {
				owners[p] = m
				loads[m]++
			}
		}
		m.Target = nil
	}
	// spread places what has no owner, and relieves those with more than most.
	spread := func(most int) (moved bool) {
		for _, id := range slices.Sorted(maps.Keys(sizes)) {
			takers := subscribersOf(id, members)
			for index := range sizes[id] {
				p := partitionOf(id, index)
				lightest := slices.MinFunc(takers, func(a, b *subscriber) int { return loads[a] - loads[b] })
				if owner := owners[p]; owner == nil || loads[owner] > max(most, loads[lightest]+1) {
					loads[owner]--
					loads[lightest]++
					owners[p], moved = lightest, true
				}
			}
		}
		return moved
	}
	spread(math.MaxInt)
	// Nobody goes below a fair share at first, or they would be given others' later.
	spread((len(owners) + len(members) - 1) / max(len(members), 1))
	for spread(0) { // each move makes the loads more even, so they come to an end
	}
	for _, p := range slices.Sorted(maps.Keys(owners)) {
		owners[p].Target = append(owners[p].Target, p)
	}
}
