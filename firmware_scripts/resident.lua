-- multicam-rig's resident script. The host sends it over PTP; it is not installed on the card.
--
-- The host writes "ID VERB ARGUMENTS" and reads "ID ok ..." or "ID error TEXT". A reply can be lost,
-- so every command is safe to repeat. The `video` key toggles, so it is pressed only by advance(),
-- which looks at the camera's status first.
--
-- Numbers on the camera are 32-bit integers: there is no division, remainder or fraction here, and
-- ticks are compared by subtraction so that they may wrap. Nothing may sleep inside pcall.

local VERSION = "@VERSION@"
local MOVIE_STOPPED, MOVIE_RECORDING, MOVIE_STOPPING, MOVIE_STANDBY = 1, 4, 5, 6
local MODE_P = 2
-- The locks have these ids from property set 2 on, and the flash has this one in sets 2 to 6.
local PROPSET, AE_LOCK, AF_LOCK, FLASH_MODE, FLASH_OFF = get_propset(), 3, 11, 143, 2
local STAY_AWAKE, ALWAYS = 1221, 3
local HOLD_KEY_MS, START_WITHIN_MS, STOP_WITHIN_MS = 2000, 10000, 6000
local ADOPTED_LIMIT_MS = 60 * 60 * 1000
local FARTHEST_STOP_MS = 5000
local NAMES_PER_REPLY = 100
local BUSY = "error it is still filming. Wait, or press its Playback key and then its movie key"

-- phase: idle, armed, starting, recording, stopping
local take = { token = "-", phase = "idle" }
local prepared = "-"
local line_was_high = true
local free_kib, free_memory = -1, -1 -- Unknown.
local listing = {}
local running = true

local function due(tick)
    return tick ~= nil and get_tick_count() - tick >= 0
end

local function wait_for(condition, limit_ms)
    local give_up = get_tick_count() + limit_ms
    while not condition() do
        if due(give_up) then return false end
        sleep(10)
    end
    return true
end

local function movie_status()
    local status = get_movie_status()
    return status == MOVIE_STANDBY and MOVIE_STOPPED or status
end

local function locks_hold()
    return PROPSET < 2 or (get_prop(AE_LOCK) ~= 0 and get_prop(AF_LOCK) ~= 0)
end

local function busy()
    return take.phase ~= "idle" or movie_status() > 1
end

-- The Playback key leaves ALT mode without ending the script, and Canon then sees none of its keys.
local function in_alt(use_key, key)
    if not get_alt_mode() then enter_alt() end
    use_key(key)
end

local function enter(phase)
    take.phase, take.since = phase, get_tick_count()
end

local function advance()
    local movie = movie_status()
    local line_is_high = get_usb_power(1) == 1
    local line_dropped = take.wired and line_was_high and not line_is_high
    line_was_high = line_is_high

    if take.phase == "idle" and movie == MOVIE_RECORDING then
        -- Started late, by hand, or before this script was: it still must not run for ever.
        take.deadline = get_tick_count() + ADOPTED_LIMIT_MS
        enter("recording")
    elseif take.phase == "armed" then
        if take.stop_at or due(take.deadline) then
            enter("idle")
        elseif due(take.start_at) or line_dropped then
            enter("starting")
            take.key_held = true
            in_alt(press, "video")
        end
    elseif take.phase == "starting" then
        if take.key_held and (movie > 1 or due(take.since + HOLD_KEY_MS)) then
            take.key_held = false
            release("video")
        elseif movie == MOVIE_RECORDING or (movie > 1 and due(take.since + HOLD_KEY_MS)) then
            enter("recording")
        elseif due(take.since + START_WITHIN_MS) then
            enter("idle")
        end
    elseif take.phase == "recording" then
        if movie <= 1 or movie == MOVIE_STOPPING then
            enter("stopping") -- By itself: card full, clip limit, or a hand on the key.
        elseif due(take.stop_at) or due(take.deadline) or line_dropped then
            enter("stopping")
            in_alt(click, "video")
        end
    elseif take.phase == "stopping" then
        if movie <= 1 then
            take.stop_at = nil
            enter("idle")
        elseif movie == MOVIE_RECORDING and due(take.since + STOP_WITHIN_MS) then
            take.stop_at = get_tick_count() -- The key was missed, and the status is beyond doubt.
            enter("recording")
        end
    end
end

local function in_record_mode()
    return (get_mode())
end

local commands = {}

function commands.hello()
    return "ok " .. VERSION
end

function commands.status()
    if not busy() then -- While filming, the card is locked, and some bodies probe the heap by allocating all of it.
        local memory = get_meminfo()
        free_kib, free_memory = get_free_disk_space(), memory.free_size or memory.free_block_max_size
    end
    if not in_record_mode() then prepared = "-" end
    return "ok " .. table.concat({
        get_tick_count(), take.phase, take.token, movie_status(), get_vbatt(), free_kib, get_zoom(), prepared,
        locks_hold() and 1 or 0, free_memory
    }, " ")
end

-- Locks nothing, so that the camera can still be aimed.
function commands.wake()
    if busy() then return BUSY end
    if not in_record_mode() then
        prepared = "-"
        switch_mode_usb(1)
        if not wait_for(in_record_mode, 3000) then
            -- The lens may be out while the mode still reads playback, or photo software blanked the screen.
            post_levent_to_ui(4482)
            switch_mode_usb(1)
            in_alt(click, "shoot_half")
            if not wait_for(in_record_mode, 4000) then
                return "error it will not enter record mode. Switch it off and on"
            end
        end
        sleep(500)
    end
    return "ok"
end

function commands.prepare(zoom, focus_mm)
    local wanted = zoom .. ":" .. focus_mm
    if busy() then return BUSY end
    if prepared == wanted and in_record_mode() and locks_hold() then return "ok" end
    local woken = commands.wake()
    if woken ~= "ok" then return woken end
    if not set_capture_mode(MODE_P) then return "error it will not enter mode P. Turn its dial to P, if it has one" end
    sleep(250)
    if tonumber(zoom) >= get_zoom_steps() then
        return "error it has only " .. get_zoom_steps() .. " zoom steps. Lower zoom_step in the rig file"
    end
    prepared = "-"
    if PROPSET >= 2 and PROPSET <= 6 then set_prop(FLASH_MODE, FLASH_OFF) end -- It would meter for a flash.
    set_aflock(0)
    set_aelock(0)
    if get_zoom() ~= tonumber(zoom) then set_zoom(tonumber(zoom)) end
    in_alt(press, "shoot_half")
    local metered = wait_for(get_shooting, 4000)
    -- Metering ends whether or not focus was found, and only says so while the key is held.
    local focused = metered and (tonumber(focus_mm) > 0 or get_focus_ok())
    if focused then
        set_aflock(1)
        set_aelock(1)
    end
    release("shoot_half")
    if not focused then return "error it cannot focus. Check the light and the lens, or set focus_mm" end
    if tonumber(focus_mm) > 0 then set_focus(tonumber(focus_mm)) end
    prepared = wanted
    return "ok"
end

-- `tick` is a tick count, or "line" to wait for the 5 V line to drop.
function commands.start(token, tick, limit_ms)
    if token == take.token then return "ok" end
    if busy() then return BUSY end
    if not in_record_mode() then return "error it is not in record mode. Check the devices again" end
    if tick == "line" and not usb_force_active(true) then return "error it cannot use the wired trigger. Use the scheduled one" end
    take = { token = token, start_at = tonumber(tick), wired = tick == "line" }
    take.deadline = get_tick_count() + tonumber(limit_ms)
    enter("armed")
    return "ok"
end

function commands.stop(tick)
    local now = get_tick_count()
    local at = tonumber(tick) or now
    if at - now > FARTHEST_STOP_MS then at = now end -- The host counts from before a restart.
    if take.phase ~= "idle" and (not take.stop_at or at - take.stop_at < 0) then take.stop_at = at end
    return "ok"
end

local function list_clips()
    local clips = {}
    local folders = os.listdir("A/DCIM")
    if not folders then return not os.stat("A/DCIM") and os.listdir("A/") and clips end
    for _, folder in ipairs(folders) do
        local path = "A/DCIM/" .. folder
        local stat = os.stat(path)
        if not stat then return nil end
        if stat.is_dir then
            local names = os.listdir(path)
            if not names then return nil end
            for _, name in ipairs(names) do
                local ending = string.upper(string.sub(name, -4))
                if ending == ".MOV" or ending == ".AVI" or ending == ".MP4" then
                    clips[#clips + 1] = folder .. "/" .. name
                end
            end
        end
    end
    return clips
end

-- Replies with the number of clips, then the names from `first` on, a line each.
function commands.list(first)
    if busy() then return BUSY end
    first = tonumber(first)
    if first == 1 then listing = list_clips() end
    if not listing then return "error its card cannot be read. Check the card" end
    return "ok " .. #listing .. "\n" .. table.concat(listing, "\n", first, math.min(#listing, first + NAMES_PER_REPLY - 1))
end

-- A script cannot read a card's serial, so each card is marked with an empty folder in A/RIG.
function commands.card(new_id)
    if busy() then return BUSY end
    if not os.stat("A/RIG") then os.mkdir("A/RIG") end
    local ids = os.listdir("A/RIG")
    if ids and ids[1] then return "ok " .. ids[1] end
    if ids and os.mkdir("A/RIG/" .. new_id) then return "ok " .. new_id end
    return "error its card cannot be read or written. Check the card"
end

function commands.size(clip)
    if busy() then return BUSY end
    local stat = os.stat("A/DCIM/" .. clip)
    return stat and "ok " .. stat.size or "error " .. clip .. " is not on its card. Put the take's card back"
end

function commands.remove(clip)
    if busy() then return BUSY end
    -- Deleting in record mode and then switching to playback crashes these cameras.
    if in_record_mode() then
        switch_mode_usb(0)
        if not wait_for(function() return not in_record_mode() end, 4000) then
            return "error it will not enter playback. Switch it off and on"
        end
        prepared = "-"
        sleep(500)
    end
    if os.remove("A/DCIM/" .. clip) then return "ok" end
    -- It may be gone already. Only a whole listing shows that: a busy card fails every call.
    for _, name in ipairs(list_clips() or { clip }) do
        if name == clip then return "error it cannot delete " .. clip .. ". Check the card" end
    end
    return "ok"
end

-- Blinks the focus lamp, so that a technician can tell which camera this is.
function commands.blink()
    if busy() then return BUSY end
    for _ = 1, 4 do
        set_led(1, 1)
        sleep(150)
        set_led(1, 0)
        sleep(150)
    end
    return "ok"
end

function commands.quit()
    if busy() then return BUSY end
    running = false
    return "ok"
end

set_config_autosave(false)
set_config_value(STAY_AWAKE, ALWAYS) -- Outside ALT mode the display would sleep, and swallow the next key.
set_exit_key("no_key") -- Otherwise a touch of the shutter would end this script, and with it the deadline.
while running do
    sleep(10)
    local message = read_usb_msg() -- With a timeout, CHDK never frees the message.
    advance()
    if message then
        local words = {}
        for word in string.gmatch(message, "[^ ]+") do words[#words + 1] = word end
        local command = commands[words[2]]
        local reply = command and command(unpack(words, 3)) or "error its script is out of date. Switch it off and on"
        write_usb_msg((words[1] or "0") .. " " .. reply)
    end
end
