//! Changing what may disturb the user.

use segue_config::Config;
use segue_model::{FocusChange, Millis, Result};

use crate::{Hub, now};

const LONGEST_FOCUS: Millis = 366 * 24 * 3_600_000;

impl Hub {
    pub(crate) fn change_focus(&self, command: &str, change: FocusChange) -> Result<String> {
        let FocusChange { quiet, zone, for_ms, project, through, pin } = change;
        if for_ms > Some(LONGEST_FOCUS) {
            return Err(segue_model::Error::usage("a time of focus lasts up to a year"));
        }
        let given = |text: String| Some(text).filter(|text| !text.trim().is_empty());
        let project = project.map(|dir| crate::project_of(Some(&*dir).filter(|dir| !dir.as_os_str().is_empty())));
        let (project, devices) = (project.transpose()?, self.devices()?);
        let pin = pin
            .map(|pin| given(pin).map(|pin| crate::devices::named(&devices, &pin).map(|device| device.name.clone())));
        let pin = pin.map(Option::transpose).transpose()?;
        self.configure(command, "focus", |path| {
            let mut focus = Config::load(path)?.focus;
            let until = for_ms.map(|span| (span > 0).then(|| now() + span));
            focus.quiet = quiet.map_or(focus.quiet, given);
            focus.zone = zone.map_or(focus.zone, given).filter(|_| focus.quiet.is_some());
            focus.until = until.unwrap_or(focus.until).filter(|until| *until > now());
            focus.project = project.unwrap_or(focus.project);
            focus.through = through.unwrap_or(focus.through);
            focus.pin = pin.unwrap_or(focus.pin);
            segue_config::set_focus(path, &focus)
        })
    }
}
