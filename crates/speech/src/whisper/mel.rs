//! The log-mel spectrogram that the encoder takes.

use std::f32::consts::TAU;

use candle_core::Tensor;

use super::layers::matrix;
use super::weights::values;
use crate::RATE;

/// Samples from one frame to the next.
const HOP: usize = 160;
const FRAME: usize = 400;
const FREQUENCIES: usize = FRAME / 2 + 1;

pub struct Mel {
    /// The windowed Fourier transform as a matrix: at this size a product is as quick as an FFT library, and smaller.
    fourier: Tensor,
    filters: Tensor,
    bins: usize,
}

impl Mel {
    pub fn new(bins: usize) -> candle_core::Result<Self> {
        let angle = |steps: usize| TAU * (steps % FRAME) as f32 / FRAME as f32;
        let fourier = (0..FRAME).flat_map(|time| {
            let hann = 0.5 - 0.5 * angle(time).cos();
            let waves = (0..FREQUENCIES).map(move |frequency| angle(time * frequency).sin_cos());
            waves.flat_map(move |(sin, cos)| [hann * cos, hann * sin])
        });
        Ok(Self { fourier: matrix(fourier.collect(), 2 * FREQUENCIES)?, filters: matrix(filters(bins), bins)?, bins })
    }

    /// A row for each of `frames`, with silence after the samples.
    pub fn spectrogram(&self, samples: &[f32], frames: usize) -> candle_core::Result<Vec<f32>> {
        let sounding = (samples.len() + FRAME / 2).div_ceil(HOP).min(frames);
        // Frames are centred, and the first ones mirror what follows them.
        let sample = |frame: usize, offset: usize| samples.get((frame * HOP + offset).abs_diff(FRAME / 2));
        let framed = (0..sounding).flat_map(|frame| (0..FRAME).map(move |at| *sample(frame, at).unwrap_or(&0.0)));
        let spectrum = values(&matrix(framed.collect(), FRAME)?.matmul(&self.fourier)?)?;
        let powers = spectrum.as_chunks().0.iter().map(|[real, imaginary]| real * real + imaginary * imaginary);
        let mut mel = values(&matrix(powers.collect(), FREQUENCIES)?.matmul(&self.filters)?)?;
        mel.resize(frames * self.bins, 0.0);
        let floor = (mel.iter().copied().fold(0.0, f32::max) * 1e-8).max(1e-10);
        Ok(mel.into_iter().map(|power| (power.max(floor).log10() + 4.0) / 4.0).collect())
    }
}

/// Triangles of equal area on Slaney's scale, which is linear up to 1 kHz and logarithmic above.
fn filters(bins: usize) -> Vec<f32> {
    let log_step = 6.4_f32.ln() / 27.0;
    let highest = 15.0 + (RATE as f32 / 2000.0).ln() / log_step;
    let edge = |index: usize| match highest * index as f32 / (bins + 1) as f32 {
        mel @ ..15.0 => mel * 1000.0 / 15.0,
        mel => 1000.0 * ((mel - 15.0) * log_step).exp(),
    };
    let weight = |frequency: usize, bin: usize| {
        let hertz = (frequency * RATE / FRAME) as f32;
        let (low, peak, high) = (edge(bin), edge(bin + 1), edge(bin + 2));
        ((hertz - low) / (peak - low)).min((high - hertz) / (high - peak)).max(0.0) * 2.0 / (high - low)
    };
    (0..FREQUENCIES * bins).map(|index| weight(index / bins, index % bins)).collect()
}
