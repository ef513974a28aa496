"""Places an integer key in blocks: `size` keys go to one shard, the next `size` to the next, and so round."""

from componentize_py_types import Err, Ok, Result
from wit_world import exports
from wit_world.exports.partition import Description, Place, Setup, Span, Value, Value_Int, Value_Uint


class Partition(exports.Partition):
    # The bindings make several objects of this class, so the settings belong to the class.
    size = 1000
    shards = 1

    def configure(self, setup: Setup) -> Description:
        if len(setup.columns) != 1:
            raise Err("the key must be one column")
        for name, text in setup.properties:
            if name != "size" or not text.isdecimal() or int(text) == 0:
                raise Err("the only property is `size`, a whole number from 1")
            Partition.size = int(text)
        Partition.shards = setup.shard_count
        return Description(shards=None, depends_on_time=False, slot_column=None)

    def locate(self, values: list[Value], now: int) -> list[Result[Place, str]]:
        return [
            Err("the key must be an integer, 0 or more") if block is None else Ok(Place(block % self.shards, slot=0))
            for block in map(self.block, values)
        ]

    def cover(self, spans: list[Span]) -> list[int] | None:
        """None asks every shard, and is always right."""
        first, last = self.block(spans[0].low), self.block(spans[0].high)
        if first is None or last is None or last - first >= self.shards:
            return None
        return [block % self.shards for block in range(first, last + 1)]

    def block(self, key: Value | None) -> int | None:
        if isinstance(key, (Value_Int, Value_Uint)) and key.value >= 0:
            return key.value // self.size
        return None
