//! From samples to what was said: which parts go to the model, and which of its readings to believe.

use segue_model::{Error, Heard, Result};

use crate::hub::Hub;
use crate::whisper::phrases::{self, Phrase};
use crate::whisper::{Context, Reading, Token, WINDOW, Whisper};
use crate::{Progress, RATE, Source, activity};

/// From these odds of no speech on, a window is not read.
const SURELY_NOISE: f32 = 0.85;
/// From these on, it must convince without the hints, which the model would otherwise echo.
const MAYBE_NOISE: f32 = 0.45;
const CONVINCING: f32 = 0.5;
const LEAST_CONFIDENCE: f32 = 0.2;
/// The most samples that a word or two take.
const BRIEF: usize = RATE * 3 / 2;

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
        phrases: &[String],
        language: Option<&str>,
        progress: Progress,
    ) -> Result<Heard> {
        let model = self.model(progress)?;
        let mut language = model.vocabulary.language(language)?;
        let prompt = model.vocabulary.prompt(hints);
        let phrases = phrases::encode(&model.vocabulary, if samples.len() <= WINDOW { phrases } else { &[] });
        let mut readings = Vec::new();
        for window in activity::windows(samples, WINDOW) {
            // From inside the pool, handing work to another thread takes far less time.
            let reading = rayon::scope(|_| read(model, window, &prompt, &phrases, language));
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
    phrases: &[Phrase],
    language: Option<Token>,
) -> candle_core::Result<Option<Reading>> {
    let Some(speaking_time) = activity::speaking_time(window) else { return Ok(None) };
    let brief = speaking_time < BRIEF;
    let context = Context::abridged(window.len());
    let sound = model.listen(window, &context, brief)?;
    let convinces = |reading: Reading| reading.confidence >= CONVINCING && !reading.text.is_empty();
    if sound.no_speech >= SURELY_NOISE
        || sound.no_speech >= MAYBE_NOISE && !convinces(model.read(&sound, &[], &[], language))
    {
        return Ok(None);
    }
    let mut reading = model.read(&sound, prompt, phrases, language);
    // A loop after a word or two costs nothing, but in a sentence it may have taken the place of the rest.
    if reading.looped && !brief && !(context.is_whole() && prompt.is_empty()) {
        let second = model.read(&model.listen(window, &Context::whole(), brief)?, &[], &[], language);
        if !second.looped {
            reading = second;
        }
    }
    Ok(Some(reading).filter(|reading| reading.confidence >= LEAST_CONFIDENCE && !reading.text.is_empty()))
}
