//! What loudness alone tells of a recording: whether anyone may be speaking, and where they pause.

use crate::RATE;

/// 20 ms.
const FRAME: usize = RATE / 50;
/// -66 dB of full scale, as power.
const AUDIBLE: f32 = 2.5e-7;
/// 5 dB.
const ABOVE_BACKGROUND: f32 = 3.2;
const SYLLABLE_FRAMES: usize = 4;
const PAUSE_FRAMES: usize = 10;

/// The samples from the first syllable to the last, or None if nobody can be speaking.
///
/// Speech rises above its background for a syllable at a time. Steady noise never rises, and a click is too short.
pub fn speaking_time(samples: &[f32]) -> Option<usize> {
    let powers = powers(samples);
    let mut sorted = powers.clone();
    sorted.sort_unstable_by(f32::total_cmp);
    let background = sorted.get(sorted.len() / 10)?;
    let threshold = (background * ABOVE_BACKGROUND).max(AUDIBLE);
    let is_syllable = |run: &[f32]| run.iter().all(|power| *power > threshold);
    let runs = || powers.windows(SYLLABLE_FRAMES);
    Some((runs().rposition(is_syllable)? - runs().position(is_syllable)? + SYLLABLE_FRAMES) * FRAME)
}

/// Pieces of at most `longest` samples, each cut at the quietest point of its last third.
pub fn windows(mut samples: &[f32], longest: usize) -> impl Iterator<Item = &[f32]> {
    std::iter::from_fn(move || {
        let mut end = samples.len();
        if end > longest {
            let earliest = longest * 2 / 3;
            let powers = powers(&samples[earliest..longest]);
            let pauses = powers.windows(PAUSE_FRAMES).map(|run| run.iter().sum::<f32>()).enumerate();
            let quietest = pauses.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(frame, _)| frame);
            end = earliest + (quietest + PAUSE_FRAMES / 2) * FRAME;
        }
        samples.split_off(..end).filter(|window| !window.is_empty())
    })
}

/// The power of each frame between about 200 and 2,000 Hz, where a voice stands out from rumble and hiss.
fn powers(samples: &[f32]) -> Vec<f32> {
    let (mut below_voice, mut below_hiss) = ([0.0; 2], 0.0);
    let mut band = |mut sample: f32| {
        for low in &mut below_voice {
            *low += 0.06 * (sample - *low);
            sample -= *low;
        }
        below_hiss += 0.55 * (sample - below_hiss);
        below_hiss
    };
    let power = |frame: &[f32]| frame.iter().map(|sample| band(*sample).powi(2)).sum::<f32>() / FRAME as f32;
    samples.chunks_exact(FRAME).map(power).collect()
}
