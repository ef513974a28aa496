// Package plugin places an integer key in blocks: `size` keys go to one shard, the next `size` to the next, and so
// round.
package plugin

import (
	"strconv"

	partition "plugins/my-plugin/bindings/imports/shardcat_plugin_partition"
	"plugins/my-plugin/bindings/types"
)

var size, shards uint64 = 1000, 1

// Configure runs once on each instance.
func Configure(setup partition.Setup) types.Result[partition.Description, string] {
	if len(setup.Columns) != 1 {
		return types.Err[partition.Description]("the key must be one column")
	}
	for _, property := range setup.Properties {
		number, err := strconv.ParseUint(property.F1, 10, 64)
		if property.F0 != "size" || err != nil || number == 0 {
			return types.Err[partition.Description]("the only property is `size`, a whole number from 1")
		}
		size = number
	}
	shards = uint64(setup.ShardCount)
	return types.Ok[partition.Description, string](partition.Description{})
}

// Locate places a batch of keys.
func Locate(values []partition.Value, _ int64) []types.Result[partition.Place, string] {
	places := make([]types.Result[partition.Place, string], len(values))
	for i, key := range values {
		if block, ok := blockOf(key); ok {
			places[i] = types.Ok[partition.Place, string](partition.Place{Shard: uint32(block % shards)})
		} else {
			places[i] = types.Err[partition.Place]("the key must be an integer, 0 or more")
		}
	}
	return places
}

// Cover names the shards of a range. None asks every shard, and is always right.
func Cover(spans []partition.Span) types.Option[[]uint32] {
	if spans[0].Low.IsNone() || spans[0].High.IsNone() {
		return types.None[[]uint32]()
	}
	first, hasFirst := blockOf(spans[0].Low.Some())
	last, hasLast := blockOf(spans[0].High.Some())
	if !hasFirst || !hasLast || last-first >= shards {
		return types.None[[]uint32]()
	}
	var covered []uint32
	for step := range last - first + 1 {
		covered = append(covered, uint32((first+step)%shards))
	}
	return types.Some(covered)
}

func blockOf(key partition.Value) (uint64, bool) {
	switch key.Tag() {
	case partition.Value_Int:
		return uint64(key.Int()) / size, key.Int() >= 0
	case partition.Value_Uint:
		return key.Uint() / size, true
	}
	return 0, false
}
