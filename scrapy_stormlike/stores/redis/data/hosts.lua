-- The second part: hosts and their leases.
--
--   host:HOST    a hash: the lease, and a count for each status. `expires` is gone once released
--   ready        the hosts that claims look at, by when they are free
--   resting:P    the other hosts that will be due, by when; P is 1 for parked hosts, or 0
--   due:P        every host that will be due, by when
--   leased:P     the unreleased hosts
--   sizes        every host, by its number of rows

local MOST_PROMOTED = 5000

local function record(host)
  return prefix .. "host:" .. host
end

local function stored(host, ...)
  return unpack(call("HMGET", record(host), ...))
end

local function ranked(index, from, to, limit, offset)
  return call("ZRANGEBYSCORE", prefix .. index, from, to, "LIMIT", offset or 0, limit or -1)
end

local function set_of(names)
  local set = {}
  for _, name in ipairs(names) do set[name] = true end
  return set
end

local function rank(index, host, score)
  local key = prefix .. index
  if score then call("ZADD", key, score, host) else call("ZREM", key, host) end
end

-- Bring the indexes into line with the host's record and queue.
local function place(host)
  local parked, expires, free_at = stored(host, "parked", "expires", "free_at")
  local due = earliest(host)
  local ready = expires or (due and due < 0 and parked == "0")
  rank("ready", host, ready and free_at)
  rank("resting:" .. parked, host, not ready and due)
  rank("due:" .. parked, host, due)
  rank("leased:" .. parked, host, expires)
end

local function create(host)
  if call("EXISTS", record(host)) == 0 then
    call("HSET", record(host), "free_at", now, "not_before", "0", "parked", "0", "state", "{}")
    rank("sizes", host, 0)
  end
end

local function settle()
  for host, changes in pairs(touched) do
    create(host)
    for status, change in pairs(changes) do count(record(host), status, change) end
    rank("sizes", host, call("ZCARD", prefix .. "queue:" .. host))
    place(host)
  end
  save_totals()
end

-- Without `expires`, the host is released.
local function hold(host, expires)
  local not_before = stored(host, "not_before")
  call("HSET", record(host), "free_at", math.max(expires or now, not_before))
  if expires then
    call("HSET", record(host), "expires", expires)
  else
    call("HDEL", record(host), "expires", "owner")
  end
  place(host)
end

local function grant(host, owner, ttl)
  local before = call("HMGET", record(host), "expires", "not_before", "parked", "state")
  local epoch = call("HINCRBY", record(host), "epoch", 1)
  call("HSET", record(host), "owner", owner)
  hold(host, now + ttl)
  return {host, epoch, unpack(before)}
end

-- Take in the owner's changes, unless the lease is no longer the current one.
local function accept(host, owner, epoch, not_before, parked, state)
  local current = call("HMGET", record(host), "owner", "epoch", "parked")
  if current[1] ~= owner or current[2] ~= epoch then return false end
  call("HSET", record(host), "not_before", not_before, "parked", parked, "state", state)
  if current[3] ~= parked then
    rank("due:" .. current[3], host)
    rank("leased:" .. current[3], host)
  end
  return true
end

function ops.claim(owner, cutoff, ttl, limit, most_parked, skip)
  for parked = 0, most_parked do
    local resting = "resting:" .. parked
    for _, host in ipairs(ranked(resting, "-inf", cutoff, MOST_PROMOTED)) do
      rank("ready", host, stored(host, "free_at"))
      rank(resting, host)
    end
  end
  local skipped, chosen, offset = set_of(skip), {}, 0
  while #chosen < limit do
    local free = ranked("ready", "-inf", now, limit - #chosen, offset)
    if #free == 0 then break end
    for _, host in ipairs(free) do
      local parked, expires = stored(host, "parked", "expires")
      -- An abandoned host is handed out even with nothing due: a run ends only on its release.
      local wanted = expires or earliest(host) <= tonumber(cutoff)
      if wanted and tonumber(parked) <= most_parked then
        if not skipped[host] then chosen[#chosen + 1] = host end
      elseif not expires then
        rank("ready", host)
        rank("resting:" .. parked, host, earliest(host))
        offset = offset - 1
      end
    end
    offset = offset + #free
  end
  for i, host in ipairs(chosen) do chosen[i] = grant(host, owner, ttl) end
  return chosen
end

function ops.claim_hosts(owner, hosts, ttl)
  local leases = {}
  for _, host in ipairs(hosts) do
    create(host)
    if tonumber(stored(host, "free_at")) <= now then
      leases[#leases + 1] = grant(host, owner, ttl)
    end
  end
  return leases
end

-- Without `ttl`, release them.
function ops.renew(leases, ttl)
  local lost = {}
  for _, lease in ipairs(leases) do
    local host = lease[1]
    if accept(unpack(lease)) then hold(host, ttl and now + ttl) else lost[#lost + 1] = host end
  end
  return lost
end

function ops.expire(owner)
  for parked = 0, 1 do
    for _, host in ipairs(ranked("leased:" .. parked, now + 1, "+inf")) do
      if stored(host, "owner") == owner then hold(host, now) end
    end
  end
end

function ops.pending(cutoff, skip)
  local skipped = set_of(skip)
  for index, last in pairs({["leased:0"] = "+inf", ["due:0"] = cutoff}) do
    for _, host in ipairs(ranked(index, "-inf", last, #skip + 1)) do
      if not skipped[host] then return true end
    end
  end
  return false
end

function ops.hosts(names)
  local found = {}
  for _, host in ipairs(names) do
    local all, due = call("HGETALL", record(host)), earliest(host)
    if #all > 0 then
      local leased = tonumber(stored(host, "expires") or 0) > now
      found[#found + 1] = {host, due and whole(due) or false, leased, all}
    end
  end
  return found
end

function ops.largest(limit)
  return ops.hosts(call("ZREVRANGEBYSCORE", prefix .. "sizes", "+inf", 1, "LIMIT", 0, limit))
end

function ops.earliest(parked, limit)
  return ops.hosts(ranked("due:" .. parked, "-inf", "+inf", limit))
end

-- Tell whether there may be more.
function ops.remove_empty_hosts()
  local hosts = ranked("sizes", 0, 0, 1000)
  for _, host in ipairs(hosts) do
    call("DEL", record(host))
    for _, index in ipairs({"sizes", "ready", "leased:0", "leased:1"}) do rank(index, host) end
  end
  return #hosts > 0
end
