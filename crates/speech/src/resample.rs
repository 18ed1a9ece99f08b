//! Changes the sample rate piece by piece, so that a recording is never held at its own.

use std::ops::RangeInclusive;

use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Async, FixedAsync, Resampler as _, SincInterpolationParameters, SincInterpolationType, WindowFunction};
use segue_model::{Error, Result};

use crate::RATE;

const RATES: RangeInclusive<u32> = 1_000..=768_000;
const CHUNK: usize = 4096;

pub struct Resampler {
    /// None if the rate is right already.
    filter: Option<Async<f32>>,
    rate: u32,
    taken: u64,
    waiting: Vec<f32>,
    output: Vec<f32>,
}

impl Resampler {
    pub fn new(rate: u32) -> Result<Self> {
        if !RATES.contains(&rate) {
            return Err(Error::usage(format!("the recording is damaged: it claims a sample rate of {rate} Hz")));
        }
        let filter = (rate as usize != RATE).then(|| {
            let length = 64 * (rate as usize).div_ceil(RATE);
            let sinc = SincInterpolationParameters::new(length, WindowFunction::Hann2);
            let sinc = sinc.interpolation(SincInterpolationType::Linear);
            Async::new_sinc(RATE as f64 / f64::from(rate), 1.0, &sinc, CHUNK, 1, FixedAsync::Input)
        });
        let filter = filter.transpose().map_err(Error::internal)?;
        Ok(Self { filter, rate, taken: 0, waiting: Vec::new(), output: Vec::new() })
    }

    pub fn len(&self) -> usize {
        self.output.len()
    }

    pub fn push(&mut self, samples: impl ExactSizeIterator<Item = f32>) -> Result<()> {
        self.taken += samples.len() as u64;
        let Some(filter) = &mut self.filter else {
            self.output.extend(samples);
            return Ok(());
        };
        self.waiting.extend(samples);
        for chunk in self.waiting.chunks_exact(CHUNK) {
            let chunk = InterleavedSlice::new(chunk, 1, CHUNK).map_err(Error::internal)?;
            self.output.extend(filter.process(&chunk, None).map_err(Error::internal)?.take_data());
        }
        self.waiting.drain(..self.waiting.len() / CHUNK * CHUNK);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<f32>> {
        let length = (self.taken * RATE as u64 / u64::from(self.rate)) as usize;
        let delay = self.filter.as_ref().map_or(0, |filter| filter.output_delay());
        while self.len() < delay + length {
            self.push(std::iter::repeat_n(0.0, CHUNK))?;
        }
        self.output.truncate(delay + length);
        self.output.drain(..delay);
        Ok(self.output)
    }
}
