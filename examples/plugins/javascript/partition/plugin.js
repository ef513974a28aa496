// Places an integer key in blocks: `size` keys go to one shard, the next `size` to the next, and so round.

/** @import * as Partition from "shardcat:plugin/partition@0.1.0" */

let size = 1000n;
let shards = 1n;

/** @param {Partition.Value | undefined} key */
function blockOf(key) {
  return (key?.tag === "int" || key?.tag === "uint") && key.val >= 0n ? key.val / size : undefined;
}

/** @type {typeof Partition} */
export const partition = {
  // Throw a string to refuse the setup. An Error counts as a crash.
  configure(setup) {
    if (setup.columns.length !== 1) throw "the key must be one column";
    for (const [name, text] of setup.properties) {
      if (name !== "size" || !/^[1-9]\d*$/.test(text)) throw "the only property is `size`, a whole number from 1";
      size = BigInt(text);
    }
    shards = BigInt(setup.shardCount);
    return { dependsOnTime: false };
  },

  locate(values) {
    return values.map((key) => {
      const block = blockOf(key);
      if (block === undefined) return { tag: "err", val: "the key must be an integer, 0 or more" };
      return { tag: "ok", val: { shard: Number(block % shards), slot: 0 } };
    });
  },

  // Undefined asks every shard, and is always right.
  cover([span]) {
    const [first, last] = [blockOf(span.low), blockOf(span.high)];
    if (first === undefined || last === undefined || last - first >= shards) return undefined;
    return Uint32Array.from({ length: Number(last - first) + 1 }, (_, step) => Number((first + BigInt(step)) % shards));
  },
};
