//! What the tests that damage binary files have in common.

/// The number of rounds, and a function that draws a number below its argument.
pub(crate) fn rounds_and_dice(default_rounds: u64) -> (u64, impl FnMut(usize) -> usize) {
    let setting = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let mut state: u64 = setting("FUZZ_SEED", 1);
    let random = move |limit: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % limit
    };
    (setting("FUZZ_ROUNDS", default_rounds), random)
}
