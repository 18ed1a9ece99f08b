//! Loops that the compiler turns into vector instructions, once for each kind of processor.
//!
//! Only what is inlined into [`vectorized!`] is compiled that way, hence all the `inline(always)`.

use super::HEAD;

const LANES: usize = 16;

/// Runs the code with the widest instructions that this processor has.
macro_rules! vectorized {
    ($code:expr) => {
        pulp::Arch::new().dispatch(
            #[inline(always)]
            || $code,
        )
    };
}

/// Folds in lanes, since the compiler may not reorder arithmetic on floats by itself.
#[inline(always)]
fn fold(values: &[f32], start: f32, term: impl Fn(f32) -> f32, join: impl Fn(f32, f32) -> f32) -> f32 {
    let (chunks, rest) = values.as_chunks::<LANES>();
    let mut lanes = [start; LANES];
    for chunk in chunks {
        for lane in 0..LANES {
            lanes[lane] = join(lanes[lane], term(chunk[lane]));
        }
    }
    lanes.into_iter().chain(rest.iter().map(|value| term(*value))).fold(start, join)
}

#[inline(always)]
fn sum(values: &[f32], term: impl Fn(f32) -> f32) -> f32 {
    fold(values, 0.0, term, |a, b| a + b)
}

#[inline(always)]
fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

/// Adding this leaves a float's nearest integer in its low bits.
const ROUNDER: f32 = 1.5 * (1 << 23) as f32;

/// Right to about five digits: a power of two, times a series for the remainder.
#[inline(always)]
fn exp(x: f32) -> f32 {
    let x = x.clamp(-60.0, 60.0);
    let shifted = x * std::f32::consts::LOG2_E + ROUNDER;
    let r = x - (shifted - ROUNDER) * std::f32::consts::LN_2;
    let series = 1.0 + r * (1.0 + r * (1.0 / 2.0 + r * (1.0 / 6.0 + r * (1.0 / 24.0 + r * (1.0 / 120.0)))));
    series * f32::from_bits(shifted.to_bits().wrapping_add(127) << 23)
}

/// The softmax of `scale` times the values.
pub fn softmax(values: &mut [f32], scale: f32) {
    vectorized!({
        let largest = fold(values, f32::MIN, |value| value, larger);
        for value in values.iter_mut() {
            *value = exp((*value - largest) * scale);
        }
        let share = 1.0 / sum(values, |value| value);
        for value in values.iter_mut() {
            *value *= share;
        }
    });
}

/// With the error function of Abramowitz and Stegun, 7.1.26.
pub fn gelu(values: &mut [f32]) {
    vectorized!(for value in values.iter_mut() {
        let z = value.abs() * std::f32::consts::FRAC_1_SQRT_2;
        let t = 1.0 / (1.0 + 0.327_591_1 * z);
        let series = t * (0.254_829_6 + t * (-0.284_496_72 + t * (1.421_413_8 + t * (-1.453_152_1 + t * 1.061_405_4))));
        *value = 0.5 * (*value + value.abs() * (1.0 - series * exp(-z * z)));
    });
}

pub fn normalize(values: &mut [f32], weight: &[f32], bias: &[f32]) {
    vectorized!({
        let count = values.len() as f32;
        let mean = sum(values, |value| value) / count;
        let scale = 1.0 / (sum(values, |value| (value - mean) * (value - mean)) / count + 1e-5).sqrt();
        for ((value, weight), bias) in values.iter_mut().zip(weight).zip(bias) {
            *value = (*value - mean) * scale * weight + bias;
        }
    });
}

pub fn add(values: &mut [f32], others: &[f32]) {
    vectorized!(for (value, other) in values.iter_mut().zip(others) {
        *value += other;
    });
}

/// Rounds to integers of up to `limit`, and returns what one of them stands for.
pub fn quantize<T>(values: &[f32], limit: f32, integers: &mut [T], narrow: impl Fn(u32) -> T) -> f32 {
    vectorized!({
        let step = fold(values, 1e-20, f32::abs, larger) / limit;
        let inverse = 1.0 / step;
        for (integer, value) in integers.iter_mut().zip(values) {
            *integer = narrow((value * inverse + ROUNDER).to_bits());
        }
        step
    })
}

/// The dot product of `input` with each row of `weights`.
pub fn integer_products(weights: &[i8], input: &[i16], products: &mut [f32]) {
    vectorized!(for (product, row) in products.iter_mut().zip(weights.chunks_exact(input.len())) {
        let mut sum = 0_i32;
        for (weight, value) in row.iter().zip(input) {
            sum = sum.wrapping_add(i32::from(*weight) * i32::from(*value));
        }
        *product = sum as f32;
    });
}

/// The sum of `rows`, each times its weight, over as many columns as `sums` has.
pub fn weighted_sum(weights: &[f32], rows: &[f32], stride: usize, sums: &mut [f32]) {
    vectorized!(for (block, sums) in sums.as_chunks_mut::<HEAD>().0.iter_mut().enumerate() {
        let mut lanes = [0.0; HEAD];
        for (row, weight) in weights.iter().enumerate() {
            let values = &rows[row * stride + block * HEAD..][..HEAD];
            for lane in 0..HEAD {
                lanes[lane] += weight * values[lane];
            }
        }
        *sums = lanes;
    });
}
