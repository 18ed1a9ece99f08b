//! From samples to what was said: which parts go to the model, and which of its readings to believe.

use segue_model::{Error, Heard, Result};

use crate::hub::Hub;
use crate::whisper::{Reading, Token, WINDOW, Whisper};
use crate::{Progress, RATE, Source, activity};

fn knob(name: &str, default: f32) -> f32 {
    std::env::var(name).ok().and_then(|v| v.parse().ok()).unwrap_or(default)
}

pub struct Transcriber {
    source: Source,
    hub: Hub,
    model: Option<Whisper>,
}

impl Transcriber {
    pub fn new(source: Source, hub: Hub) -> Self {
        Self { source, hub, model: None }
    }

    pub fn model(&mut self, progress: Progress) -> Result<&Whisper> {
        let model = match self.model.take() {
            Some(model) => model,
            None => Whisper::load(&self.hub.folder(&self.source, progress)?)?,
        };
        Ok(self.model.insert(model))
    }

    pub fn transcribe(
        &mut self,
        samples: &[f32],
        hints: &[String],
        language: Option<&str>,
        progress: Progress,
    ) -> Result<Heard> {
        let model = self.model(progress)?;
        let mut language = model.vocabulary.language(language)?;
        let prompt = model.vocabulary.prompt(hints);
        let mut readings = Vec::new();
        for window in activity::windows(samples, WINDOW).filter(|window| activity::may_be_speech(window)) {
            // From inside the pool, handing work to another thread takes far less time.
            let reading = rayon::scope(|_| read(model, window, &prompt, language));
            if let Some(reading) = reading.map_err(|error| Error::internal(format!("cannot transcribe: {error}")))? {
                language = reading.language;
                readings.push(reading);
            }
        }
        let text = readings.iter().map(|reading| reading.text.as_str()).collect::<Vec<_>>().join(" ");
        let confidence = readings.iter().fold(0.0, |sum, reading| sum + reading.confidence / readings.len() as f32);
        let language = if text.is_empty() && language.is_none() { "" } else { model.vocabulary.code(language) };
        Ok(Heard { text, seconds: samples.len() as f32 / RATE as f32, confidence, language: language.to_owned() })
    }
}

/// None if it is not speech.
fn read(
    model: &Whisper,
    window: &[f32],
    prompt: &[Token],
    language: Option<Token>,
) -> candle_core::Result<Option<Reading>> {
    let context =
        (window.len() + (knob("PAD", 2.0) * RATE as f32) as usize).max(knob("MINC", 8.0) as usize * RATE).min(WINDOW);
    let sound = model.listen(window, context)?;
    let mut reading = model.read(&sound, prompt, language);
    if knob("DBG", 0.0) > 0.0 {
        eprintln!("{:.2} {:.2} {} {:?}", sound.no_speech, reading.confidence, reading.looped, reading.text);
    }
    if knob("FALL", 1.0) > 0.0 && (reading.looped || reading.repeats() || reading.confidence < 0.4) && context < WINDOW
    {
        reading = model.read(&model.listen(window, WINDOW)?, prompt, language);
    }
    Ok(Some(reading).filter(|reading| !reading.text.is_empty() && sound.no_speech < knob("NS", 0.6)))
}
