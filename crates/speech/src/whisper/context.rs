//! Which of a window's 1,500 positions are encoded.
//!
//! Whisper knows only windows of 30 s, padded with silence. Cut that silence off, and it misses the end of the speech
//! and repeats itself. But silent positions are much alike, so a few that are spread over the window can stand for
//! all, if attention counts each as many times as the positions that it stands for.

use super::{HEAD, SOUND_POSITIONS, WINDOW};

/// The silence just after the speech is kept whole.
const MARGIN: usize = 25;
const STAND_INS: usize = 96;
/// The end of the window is kept too, since the convolutions make it unlike the rest.
const EDGE: usize = 2;

pub struct Context {
    pub positions: Vec<usize>,
    /// For each position, what is added to its attention score before that is scaled.
    pub boosts: Vec<f32>,
}

impl Context {
    pub fn whole() -> Self {
        Self { positions: (0..SOUND_POSITIONS).collect(), boosts: vec![0.0; SOUND_POSITIONS] }
    }

    /// For a sound of so many samples.
    pub fn abridged(samples: usize) -> Self {
        let kept = samples.div_ceil(WINDOW / SOUND_POSITIONS) + MARGIN;
        let silent = (SOUND_POSITIONS - EDGE).saturating_sub(kept);
        if silent <= STAND_INS {
            return Self::whole();
        }
        let spread = (0..STAND_INS).map(|index| kept + (2 * index + 1) * silent / (2 * STAND_INS));
        let positions: Vec<_> = (0..kept).chain(spread).chain(SOUND_POSITIONS - EDGE..SOUND_POSITIONS).collect();
        let mut boosts = vec![0.0; positions.len()];
        boosts[kept..][..STAND_INS].fill((silent as f32 / STAND_INS as f32).ln() * (HEAD as f32).sqrt());
        Self { positions, boosts }
    }

    pub fn is_whole(&self) -> bool {
        self.positions.len() == SOUND_POSITIONS
    }
}
