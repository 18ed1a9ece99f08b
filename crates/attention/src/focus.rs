//! Whether the user is to be left alone.

use std::path::Path;

use jiff::civil::Time;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan, ZonedDateTime};
use segue_model::{Focus, Millis};

pub struct Hold {
    pub why: String,
    /// When this rule lets go by itself.
    pub until: Option<Millis>,
}

pub fn check(focus: &Focus) -> Result<(), String> {
    focus.quiet.as_deref().map(hours).transpose()?;
    focus.zone.as_ref().map_or(Ok(()), |_| zone(focus).map(drop))
}

fn zone(focus: &Focus) -> Result<TimeZone, String> {
    let Some(name) = &focus.zone else { return Ok(TimeZone::system()) };
    TimeZone::get(name)
        .or_else(|_| TimeZone::posix(name))
        .map_err(|_| format!("`{name}` is not a time zone that this machine knows, such as Europe/Berlin"))
}

fn hours(text: &str) -> Result<(Time, Time), String> {
    let time = |text: &str| {
        let text = text.replace(' ', "").replace('.', ":").to_uppercase();
        let text = if text.contains(':') { text } else { text.replace("AM", ":00AM").replace("PM", ":00PM") };
        ["%H:%M", "%I:%M%p", "%H"].into_iter().find_map(|form| Time::strptime(form, &text).ok())
    };
    let both = text.split_once(['-', '–']).and_then(|(from, to)| time(from).zip(time(to)));
    both.filter(|(from, to)| from != to).ok_or_else(|| format!("`{text}` is not a span of hours such as 22:00-07:00"))
}

/// Hours are those of the wall clock. One that the clock skips moves forward, and one that it repeats counts once.
fn end_of_quiet(text: &str, now: &ZonedDateTime) -> Option<ZonedDateTime> {
    let (from, to) = hours(text).ok()?;
    [now.date().yesterday().ok()?, now.date()].into_iter().find_map(|day| {
        let last_day = day.checked_add(i32::from(to < from).days()).ok()?;
        let [start, end] = [day.to_datetime(from), last_day.to_datetime(to)]
            .map(|time| time.to_zoned_datetime(now.time_zone().clone()).ok());
        end.filter(|end| start.is_some_and(|start| start <= *now) && now < end)
    })
}

/// The rule that holds back what comes from `project` at this time.
pub fn hold(focus: &Focus, project: Option<&Path>, now: Millis) -> Option<Hold> {
    let local = |time: Millis| {
        Some(Timestamp::from_millisecond(time.try_into().ok()?).ok()?.to_zoned_datetime(zone(focus).ok()?))
    };
    let timed = |what: &str, end: ZonedDateTime| Hold {
        why: format!("{what} until {}", end.strftime("%H:%M")),
        until: end.timestamp().as_millisecond().try_into().ok(),
    };
    let quiet = || Some(timed("quiet hours", end_of_quiet(focus.quiet.as_deref()?, &local(now)?)?));
    let elsewhere = || {
        let only = focus.project.as_deref().filter(|only| Some(*only) != project)?;
        Some(Hold { why: format!("focus on {}", only.display()), until: None })
    };
    let until = focus.until.filter(|until| *until > now).and_then(local);
    until.map(|end| timed("a time of focus", end)).or_else(quiet).or_else(elsewhere)
}
