-- One change to the Redis store, made only if each of KEYS still holds what was read of it.
-- ARGV is the plan as JSON, then those values, then the blobs. A number in the plan is a place in ARGV.
-- A large blob was staged under a key of its own, which the plan names instead.
local plan = cjson.decode(ARGV[1])
local SHARES, LEDGER, HOLDERS = 'certmatch:shares', 'certmatch:ledger', 'certmatch:holders'

for place, key in ipairs(KEYS) do
  if (redis.call('GET', key) or '') ~= ARGV[place + 1] then return 0 end
end

for _, key in ipairs(plan.expected) do
  if redis.call('EXISTS', key) == 0 then return 0 end
end
for _, key in ipairs(plan.staged) do
  if redis.call('EXISTS', key) == 0 then return redis.error_reply('ERR a staged value is gone') end
end

-- At maxmemory, Redis refuses a script only at its first write, and never a DEL.
if plan.past_maxmemory then redis.call('DEL', 'certmatch:nothing') end

for _, command in ipairs(plan.commands) do
  for place, word in ipairs(command) do
    if type(word) == 'number' then command[place] = ARGV[word] end
  end
  redis.call(unpack(command))
end

local function add(hash, field, amount)
  if amount == 0 then return nil end
  local total = redis.call('HINCRBY', hash, field, amount)
  if total <= 0 then redis.call('HDEL', hash, field) end
  return total
end

-- The ledger says what each job is charged for: its own size, and the images that it holds.
if plan.job then
  local entered = redis.call('HGET', LEDGER, plan.job)
  local old, new = entered and cjson.decode(entered), plan.entry
  if new then
    redis.call('HSET', LEDGER, plan.job, cjson.encode(new))
    add(SHARES, new.owner, new.size)
    for _, name in ipairs(new.images) do
      add(HOLDERS, name, 1)
      local key, source = 'certmatch:image:' .. name, plan.images[name]
      if source and redis.call('EXISTS', key) == 0 then
        if type(source) == 'number' then redis.call('SET', key, ARGV[source]) else redis.call('RENAME', source, key) end
        redis.call('PERSIST', key)
        add(SHARES, new.owner, redis.call('STRLEN', key))
      end
    end
  else
    redis.call('HDEL', LEDGER, plan.job)
  end
  if old then
    add(SHARES, old.owner, -old.size)
    for _, name in ipairs(old.images) do
      if add(HOLDERS, name, -1) <= 0 then
        local size = redis.call('STRLEN', 'certmatch:image:' .. name)
        redis.call('DEL', 'certmatch:image:' .. name)
        add(SHARES, old.owner, -size)
      end
    end
  end
end
return 1
