//! Focus, and who is present.

use segue_client::Client;
use segue_model::{Attention, Command, Device, FocusChange, Form, Presence, Result, Routed, Urgency};
use serde_json::json;

use crate::args::attention::{Focus, FocusCommand, Through};
use crate::{context, stdio, view};

fn ago(time: u64) -> String {
    view::rough_time(context::now().saturating_sub(time))
}

fn word(value: impl serde::Serialize) -> String {
    json!(value).as_str().unwrap_or_default().into()
}

pub async fn focus(mut client: Client, args: Focus) -> Result<()> {
    let Focus { command, span, quiet, zone, project, through, json } = args;
    let urgency = |kind| match kind {
        Through::Asks => Some(Urgency::Asks),
        Through::Failures => Some(Urgency::Failures),
        Through::None => None,
    };
    let own_zone = || std::env::var("TZ").unwrap_or_default().trim_start_matches(':').to_owned();
    let change = match command {
        Some(FocusCommand::Off) => FocusChange { for_ms: Some(0), project: Some("".into()), ..FocusChange::default() },
        None => FocusChange {
            zone: quiet.as_ref().map(|_| {
                zone.unwrap_or_else(|| Some(own_zone()).filter(|zone| !zone.starts_with('/')).unwrap_or_default())
            }),
            quiet: quiet.map(|hours| if hours.eq_ignore_ascii_case("none") { String::new() } else { hours }),
            for_ms: span,
            project: project.map(|dir| context::at_daemon(&dir)).transpose()?,
            through: through.map(|kinds| kinds.into_iter().filter_map(urgency).collect()),
            pin: None,
        },
    };
    if change != FocusChange::default() {
        client.command::<()>(Command::Focus(change)).await?;
    }
    let Attention { focus, holding, held, .. } = client.get("/api/attention").await?;
    if json.json {
        return stdio::json(&json!({"focus": focus, "holding": holding, "held": held}));
    }
    let lines = [
        Some(holding.map_or("Nothing is held back now.".into(), |rule| {
            if held == 0 { format!("Now: {rule}.") } else { format!("Now: {rule}, with {held} held.") }
        })),
        focus.quiet.map(|hours| format!("Quiet hours: {hours} {}", focus.zone.unwrap_or_default())),
        focus.project.map(|project| format!("Only this project: {}", project.display())),
        (!focus.through.is_empty())
            .then(|| format!("Never held: {}", Vec::from_iter(focus.through.iter().map(word)).join(", "))),
    ];
    stdio::out(
        lines.into_iter().flatten().map(|line| view::inert(line.trim_end()).to_string() + "\n").collect::<String>(),
    )
}

pub async fn devices(mut client: Client, json: bool) -> Result<()> {
    let devices: Vec<Device> = client.get("/api/devices").await?;
    let Attention { present, focus, .. } = client.get("/api/attention").await?;
    let seat_of = |device: &Device| present.iter().position(|seat| seat.device.as_ref() == Some(&device.id));
    if json {
        let row = |device: &Device| {
            let (mut row, place) = (json!(device), seat_of(device));
            (row["presence"], row["nearest"]) = (json!(place.map(|place| &present[place])), json!(place == Some(0)));
            row
        };
        return stdio::json(&Vec::from_iter(devices.iter().map(row)));
    }
    let cells = |device: Option<&Device>, place: Option<usize>| {
        let seat: Option<&Presence> = place.map(|place| &present[place]);
        let can = seat.map(|seat| [(seat.can.speak, "speak"), (seat.can.show, "show"), (seat.can.notify, "notify")]);
        let name = device.map(|device| &device.name).or(seat.map(|seat| &seat.name)).cloned().unwrap_or_default();
        let marks = [(place == Some(0), "nearest"), (focus.pin.as_ref() == Some(&name), "pinned")];
        let listed = |flags: &[(bool, &str)]| {
            Vec::from_iter(flags.iter().filter(|(is, _)| *is).map(|(_, word)| *word)).join(",")
        };
        [
            device.map_or("-".into(), |device| device.id.clone()),
            device.map_or("-".into(), |device| device.access.to_string()),
            seat.map_or("away".into(), |seat| word(seat.form)),
            can.map(|can| listed(&can)).unwrap_or_default(),
            seat.and_then(|seat| seat.used).map(ago).unwrap_or_default(),
            listed(&marks),
            name,
        ]
    };
    let terminals = present.iter().enumerate().filter(|(_, seat)| seat.device.is_none() && seat.form == Form::Terminal);
    let rows = devices.iter().map(|device| cells(Some(device), seat_of(device)));
    if devices.is_empty() {
        view::tell("No device is paired yet. Add one with `segue pair`.");
    }
    let rows = rows.chain(terminals.map(|(place, _)| cells(None, Some(place))));
    view::table(["DEVICE", "ACCESS", "HERE AS", "CAN", "USED", "PLACE", "NAME"], rows.collect(), "")
}

pub async fn pin(mut client: Client, device: Option<String>) -> Result<()> {
    let change = FocusChange { pin: Some(device.clone().unwrap_or_default()), ..FocusChange::default() };
    client.command::<()>(Command::Focus(change)).await?;
    let device = device.unwrap_or("The device that was used last".into());
    view::tell(&format!("{device} counts as the nearest."));
    Ok(())
}

pub async fn why(mut client: Client, json: bool) -> Result<()> {
    let Attention { routed, .. } = client.get("/api/attention").await?;
    if json {
        return stdio::json(&routed);
    }
    let cells = |Routed { time, kind, thread, what, to, why }: Routed| {
        [ago(time), word(kind), thread.unwrap_or_default(), to.join(", "), why, what]
    };
    let empty = "Nothing has been routed since the daemon started.";
    view::table(["AGE", "KIND", "THREAD", "TO", "WHY", "WHAT"], routed.into_iter().map(cells).collect(), empty)
}
