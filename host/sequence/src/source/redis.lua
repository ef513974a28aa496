-- Pops ARGV[1] ids, then pushes those from ARGV[4] on while the list is shorter than ARGV[2].
-- The list expires ARGV[3] milliseconds later. Ids stay text, since Lua's numbers are too short for them.
local list, marks = KEYS[1], KEYS[2]
local last = redis.call('LINDEX', list, -1)
if last and not string.match(last, '^%d+$') then
  return redis.error_reply('ERR the list holds something other than ids')
end

-- A list that another run of Redis filled may hold ids that were popped since.
local run = string.match(redis.call('INFO', 'server'), 'run_id:(%x+)')
if redis.call('HGET', marks, 'run_id') ~= run then
  if last then redis.call('HSET', marks, 'dropped', last) end
  redis.call('UNLINK', list)
  redis.call('HSET', marks, 'run_id', run)
end

local popped, wanted = {}, tonumber(ARGV[1])
if wanted > 0 then
  popped = redis.call('LRANGE', list, 0, wanted - 1)
  redis.call('LTRIM', list, wanted, -1)
end
local pushed = math.max(0, math.min(#ARGV - 3, tonumber(ARGV[2]) - redis.call('LLEN', list)))
if pushed > 0 then redis.call('RPUSH', list, unpack(ARGV, 4, 3 + pushed)) end
redis.call('PEXPIRE', list, ARGV[3])
return { popped, pushed, redis.call('LLEN', list), redis.call('HGET', marks, 'dropped') or '0' }
