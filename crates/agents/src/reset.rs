//! When a limit lifts, as far as an agent tells.

use std::sync::LazyLock;

use regex_lite::Regex;
use segue_model::Millis;

/// No vendor's window is longer, so a later time is a misreading.
const LONGEST: Millis = 32 * 24 * 3600 * 1000;

/// Reads a time or a wait from an error's words or JSON. A time of day is not read, since its zone may be any.
pub fn reset_time(words: &str, now: Millis) -> Option<Millis> {
    static FORMS: LazyLock<[Option<Regex>; 2]> = LazyLock::new(|| {
        let time = r#"(?i)(?:resets?_?at|limit reached\|)["\\: =]*(\d{10})"#;
        let lead = r#"(?:retry|try again|resets?)[ _-]?(?:in_seconds|in|after|delay)["\\: =]+"#;
        let unit = "(?:days?|hours?|minutes?|mins?|seconds?|secs?|ms|[dhms])";
        let wait = format!(r#"(?i){lead}((?:\d+(?:\.\d+)? ?{unit} ?)+|\d+(?:$|[,}}"\\]))"#);
        [time, &wait].map(|pattern| Regex::new(pattern).ok())
    });
    let [time, wait] = FORMS.each_ref().map(|form| Some(form.as_ref()?.captures(words)?.get(1)?.as_str()));
    let time = time.and_then(|seconds| seconds.parse::<u64>().ok()).map(|seconds| seconds * 1000);
    let wait = wait.and_then(|wait| segue_model::parse_duration(wait.trim_end_matches([',', '}', '"', '\\'])).ok());
    time.or(wait.map(|wait| now + wait)).filter(|time| (now + 1..now + LONGEST).contains(time))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_and_waits_are_read_in_the_forms_that_services_use() {
        const NOW: Millis = 1_800_000_000_000;
        let cases = [
            ("usage limit reached|1800000060", Some(60_000)),
            (r#"{"status":"rejected","resetsAt":1800003600}"#, Some(3_600_000)),
            (r#"{"resets_in_seconds":90,"x":1}"#, Some(90_000)),
            ("Try again in 2 hours 5 minutes.", Some(7_500_000)),
            ("Your quota will reset after 1h2m3s.", Some(3_723_000)),
            ("Please retry in 1.5s", Some(1500)),
            (r#""retryDelay": "30s""#, Some(30_000)),
            ("Retry-After: 20", Some(20_000)),
            ("resets 3pm", None),
            ("try again in 3 weeks", None),
            ("limit reached|1700000000", None),
            ("retry in 99999999999999999999999 days", None),
        ];
        for (words, wait) in cases {
            assert_eq!(reset_time(words, NOW), wait.map(|wait| NOW + wait), "{words}");
        }
    }
}
