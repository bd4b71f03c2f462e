-- The first part of the Redis store's script: rows, and their counts.
--
-- Under the crawl's prefix:
--   urls:XXX     hashes, by the key's last three digits: key -> row
--   queue:HOST   a sorted set in lexical order of due, then key
--   statuses, causes, seconds, periods   hashes of counts; second_order sorts the seconds
-- A row is version, status, due, host, cause and JSON, joined by tabs. Numbers travel as text,
-- which cjson would round. All other text is ASCII, escaped by the client.

local call = redis.call
local prefix = KEYS[1]
local ops = {}
local PERIOD = 4096
local NEVER = "\2"

local time = call("TIME")
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- Hosts whose rows have changed, with the changes to their counts. See `settle`.
local touched = {}
local totals = {statuses = {}, causes = {}, seconds = {}}

local function whole(number)
  return string.format("%.0f", number)
end

local function to_bytes(key)
  local a, b, c, d = key:sub(1, 8), key:sub(9, 16), key:sub(17, 24), key:sub(25)
  return struct.pack(
    ">I4I4I4I4", tonumber(a, 16), tonumber(b, 16), tonumber(c, 16), tonumber(d, 16))
end

local function to_hex(id)
  return string.format("%08x%08x%08x%08x", struct.unpack(">I4I4I4I4", id))
end

local function shard(key)
  return prefix .. "urls:" .. key:sub(-3)
end

local function fields(row)
  return row:match("^([^\t]*)\t([^\t]*)\t([^\t]*)\t([^\t]*)\t([^\t]*)\t")
end

-- Bytes that sort as `due` does.
local function position(due)
  if due == "" then return NEVER end
  due = tonumber(due)
  return (due < 0 and "\0" or "\1") .. struct.pack(">i8", due)
end

local function earliest(host)
  local first = call("ZRANGE", prefix .. "queue:" .. host, 0, 0)[1]
  return first and first:sub(1, 1) ~= NEVER and (struct.unpack(">i8", first, 2)) or nil
end

-- Zero for every place in a queue.
local function second_of(due)
  return math.max(math.floor(due / 1000) + 1, 0)
end

local function bump(counts, name, change)
  counts[name] = (counts[name] or 0) + change
end

-- Put a row into its queue and the counts (1), or take it out (-1).
local function account(id, row, change)
  local _, status, due, host, cause = fields(row)
  local queue, member = prefix .. "queue:" .. host, position(due) .. id
  if change > 0 then call("ZADD", queue, "0", member) else call("ZREM", queue, member) end
  touched[host] = touched[host] or {}
  bump(touched[host], status, change)
  bump(totals.statuses, status, change)
  if cause ~= "" then bump(totals.causes, cause, change) end
  if due ~= "" then bump(totals.seconds, second_of(due), change) end
end

-- Change a count, and tell whether any is left.
local function count(hash, name, change)
  if call("HINCRBY", hash, name, change) ~= 0 then return true end
  call("HDEL", hash, name)
end

local function save_totals()
  for _, kind in ipairs({"statuses", "causes"}) do
    for name, change in pairs(totals[kind]) do count(prefix .. kind, name, change) end
  end
  local periods = {}
  for second, change in pairs(totals.seconds) do
    bump(periods, math.floor(second / PERIOD), change)
    if count(prefix .. "seconds", whole(second), change) then
      call("ZADD", prefix .. "second_order", second, whole(second))
    else
      call("ZREM", prefix .. "second_order", whole(second))
    end
  end
  for period, change in pairs(periods) do count(prefix .. "periods", whole(period), change) end
end

-- Rows come and go with their key in front.
function ops.add(rows)
  local known = {}
  for _, line in ipairs(rows) do
    local key, row = line:sub(1, 32), line:sub(34)
    local id = to_bytes(key)
    if call("HSETNX", shard(key), id, row) == 1 then
      account(id, row, 1)
    else
      known[#known + 1] = key
    end
  end
  return known
end

function ops.update(rows, versions)
  local refused = {}
  for i, line in ipairs(rows) do
    local key, row = line:sub(1, 32), line:sub(34)
    local id = to_bytes(key)
    local old = call("HGET", shard(key), id)
    if old and fields(old) == versions[i] then
      call("HSET", shard(key), id, row)
      account(id, old, -1)
      account(id, row, 1)
    else
      refused[#refused + 1] = key
    end
  end
  return refused
end

function ops.delete(keys)
  for _, key in ipairs(keys) do
    local id = to_bytes(key)
    local old = call("HGET", shard(key), id)
    if old then
      call("HDEL", shard(key), id)
      account(id, old, -1)
    end
  end
end

function ops.get(keys)
  local found = {}
  for _, key in ipairs(keys) do
    local row = call("HGET", shard(key), to_bytes(key))
    if row then found[#found + 1] = key .. "\t" .. row end
  end
  return found
end

-- The keys of whole shards, and the shard to go on from. HSCAN could give a key twice.
function ops.keys(from)
  local keys = {}
  while from < 4096 and #keys < 1000 do
    for _, id in ipairs(call("HKEYS", shard(string.format("%03x", from)))) do
      keys[#keys + 1] = to_hex(id)
    end
    from = from + 1
  end
  return {keys, from < 4096 and from}
end

-- False if there are more than `most`.
function ops.keys_of(host, most)
  local queue, keys = prefix .. "queue:" .. host, {}
  if call("ZCARD", queue) > most then return false end
  for i, member in ipairs(call("ZRANGE", queue, 0, -1)) do keys[i] = to_hex(member:sub(-16)) end
  return keys
end

function ops.read(windows)
  local results = {}
  for i, window in ipairs(windows) do
    local host, last, limit, skip, due, key = unpack(window)
    local from = due and "(" .. position(due) .. (key == "" and "" or to_bytes(key)) or "-"
    local to = "[" .. position(last) .. string.rep("\255", 16)
    local skipped, keys = {}, {}
    for _, left_out in ipairs(skip) do skipped[left_out] = true end
    local queue = prefix .. "queue:" .. host
    for _, member in ipairs(call("ZRANGEBYLEX", queue, from, to, "LIMIT", 0, limit + #skip)) do
      local found = to_hex(member:sub(-16))
      if #keys < limit and not skipped[found] then keys[#keys + 1] = found end
    end
    results[i] = ops.get(keys)
  end
  return results
end

function ops.summary(at)
  local second = second_of(at)
  local period = math.floor(second / PERIOD)
  local order, periods = prefix .. "second_order", call("HGETALL", prefix .. "periods")
  local due, all = 0, 0
  for i = 1, #periods, 2 do
    all = all + periods[i + 1]
    if tonumber(periods[i]) < period then due = due + periods[i + 1] end
  end
  for _, earlier in ipairs(call("ZRANGEBYSCORE", order, period * PERIOD, second)) do
    due = due + call("HGET", prefix .. "seconds", earlier)
  end
  local later = call("ZRANGEBYSCORE", order, second + 1, "+inf", "LIMIT", 0, 1)[1]
  return {
    call("HGETALL", prefix .. "statuses"), call("HGETALL", prefix .. "causes"),
    due, all - due, later and whole((later - 1) * 1000) or false,
  }
end
