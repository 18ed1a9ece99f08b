//! The layers that have weights. Each takes rows of numbers, laid end to end.

use candle_core::{Device, Tensor};
use rayon::prelude::*;

use super::kernels;
use super::weights::{Weights, values};

/// Fewer rows than this are not worth another thread.
pub const ROWS_PER_TASK: usize = 32;

pub struct Norm {
    weight: Vec<f32>,
    bias: Vec<f32>,
}

impl Norm {
    pub fn load(weights: &Weights, name: &str, width: usize) -> Result<Self, String> {
        Ok(Self { weight: weights.values(&format!("{name}.weight"), &[width])?, bias: weights.bias(name, width)? })
    }

    pub fn apply(&self, rows: &[f32]) -> Vec<f32> {
        let mut rows = rows.to_vec();
        let each = rows.par_chunks_mut(self.weight.len()).with_min_len(ROWS_PER_TASK);
        each.for_each(|row| kernels::normalize(row, &self.weight, &self.bias));
        rows
    }
}

/// A linear layer for hundreds of rows at once.
pub struct Dense {
    /// A column for each output.
    weight: Tensor,
    bias: Vec<f32>,
}

impl Dense {
    /// The first of `shape` counts the outputs, and the rest are flattened.
    pub fn load(weights: &Weights, name: &str, shape: &[usize]) -> Result<Self, String> {
        let weight = weights.tensor(&format!("{name}.weight"), shape)?;
        let weight = weight.flatten_from(1).and_then(|weight| weight.t()).map_err(|error| error.to_string())?;
        Ok(Self { weight, bias: weights.bias(name, shape[0])? })
    }

    pub fn apply(&self, rows: &Tensor) -> candle_core::Result<Vec<f32>> {
        let mut output = values(&rows.matmul(&self.weight)?)?;
        let each = output.par_chunks_mut(self.bias.len()).with_min_len(ROWS_PER_TASK);
        each.for_each(|row| kernels::add(row, &self.bias));
        Ok(output)
    }
}

pub fn matrix(rows: Vec<f32>, width: usize) -> candle_core::Result<Tensor> {
    let shape = (rows.len() / width, width);
    Tensor::from_vec(rows, shape, &Device::Cpu)
}

/// A linear layer for a few rows, with weights of 8 bits and a scale for each output.
pub struct Compact {
    weight: Vec<i8>,
    steps: Vec<f32>,
    bias: Vec<f32>,
    inputs: usize,
}

impl Compact {
    const WEIGHTS_PER_TASK: usize = 1 << 17;

    pub fn load(weights: &Weights, name: &str, [outputs, inputs]: [usize; 2]) -> Result<Self, String> {
        let exact = weights.values(&format!("{name}.weight"), &[outputs, inputs])?;
        let mut weight = vec![0; exact.len()];
        let rows = exact.chunks(inputs).zip(weight.chunks_mut(inputs));
        let steps = rows.map(|(exact, row)| kernels::quantize(exact, 127.0, row, |bits| bits as i8)).collect();
        Ok(Self { weight, steps, bias: weights.bias(name, outputs)?, inputs })
    }

    /// The weights of one output, which for the embedding are a token's.
    pub fn row(&self, output: usize) -> impl Iterator<Item = f32> {
        let step = self.steps[output];
        self.weight[output * self.inputs..][..self.inputs].iter().map(move |weight| f32::from(*weight) * step)
    }

    pub fn apply(&self, rows: &[f32]) -> Vec<f32> {
        let outputs = self.bias.len();
        let mut output = vec![0.0; rows.len() / self.inputs * outputs];
        let each = output.par_chunks_mut(outputs).zip(rows.par_chunks(self.inputs));
        each.for_each(|(output, row)| self.apply_to_row(row, output));
        output
    }

    fn apply_to_row(&self, row: &[f32], output: &mut [f32]) {
        // As fine as it can be with no sum overflowing.
        let limit = (i32::MAX as usize / 128 / self.inputs).min(i16::MAX as usize);
        let mut input = vec![0; self.inputs];
        let input_step = kernels::quantize(row, limit as f32, &mut input, |bits| bits as i16);
        let share = Self::WEIGHTS_PER_TASK / self.inputs;
        let tasks = output.par_chunks_mut(share).zip(self.weight.par_chunks(share * self.inputs));
        tasks.for_each(|(output, weights)| kernels::integer_products(weights, &input, output));
        for ((output, step), bias) in output.iter_mut().zip(&self.steps).zip(&self.bias) {
            *output = *output * step * input_step + bias;
        }
    }
}
