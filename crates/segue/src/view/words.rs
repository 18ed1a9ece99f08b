//! Numbers as people read them.

use segue_model::Millis;

pub fn exact_time(millis: Millis) -> String {
    match millis / 1000 {
        0 => format!("{millis}ms"),
        seconds @ 1..60 => format!("{seconds}.{}s", millis % 1000 / 100),
        seconds @ 60..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {}m", seconds / 3600, seconds % 3600 / 60),
    }
}

pub fn rough_time(millis: Millis) -> String {
    match millis / 1000 {
        seconds @ 0..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m", seconds / 60),
        seconds @ 3600..86_400 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

pub fn downloaded(done: u64, total: Option<u64>) -> String {
    let of = total.map(|total| format!(" of {}", total / 1_000_000)).unwrap_or_default();
    format!("{}{of} MB", done / 1_000_000)
}
