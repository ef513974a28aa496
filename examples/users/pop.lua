-- Pops an id, unless Redis has restarted since a proxy last checked the list. The keys are LIST and LIST:shardcat.
local run = string.match(redis.call('INFO', 'server'), 'run_id:(%x+)')
return redis.call('HGET', KEYS[2], 'run_id') == run and redis.call('LPOP', KEYS[1])
