//! A short run with no instrumentation. It is the same each time, so that only a change makes it fail.

const ROUNDS: u64 = 2000;

pub fn explore(corpus: &[Vec<u8>], property: fn(&[u8])) {
    for seed in 0..ROUNDS {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut input = corpus[random.usize(..corpus.len())].clone();
        for _ in 0..random.usize(1..4) {
            let donor = &corpus[random.usize(..corpus.len())];
            let put = match random.u8(..4) {
                0 => vec![],
                1 => vec![random.u8(..)],
                2 => donor[stretch(donor, &mut random)].to_vec(),
                _ => input[stretch(&input, &mut random)].repeat(random.usize(2..10)),
            };
            input.splice(stretch(&input, &mut random), put);
        }
        crate::run(property, &input);
    }
}

fn stretch(bytes: &[u8], random: &mut fastrand::Rng) -> std::ops::Range<usize> {
    let (start, longest) = (random.usize(..=bytes.len()), 1 << random.u32(..7));
    start..bytes.len().min(start + random.usize(..longest))
}
