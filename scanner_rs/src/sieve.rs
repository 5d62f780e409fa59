//! Rules out nearly every position of a folded text, in three passes: it lists where words begin,
//! keeps those whose first bytes open a rule, and of them those that go on as a match would.

use fearless_simd::{Level, dispatch, mask8x64, prelude::*, u8x16, u8x64};

use crate::folding::{BLOCK, Folded, PADDING, SAME_BLANKS, STRETCH};
use crate::prefixes::{LONG, PUNCTUATION};

/// The bytes of an opening.
pub const SHORT: usize = 4;

/// A prefix is cut to the longest of these that it fills, since each costs a look-up.
const LENGTHS: [usize; 5] = [2, 4, 5, 6, LONG];

/// A set of strings of up to eight bytes, which holds a few others by mistake. It has a bit for
/// each hash, so as to stay in the processor's nearest cache.
struct Hashes<const WORDS: usize>(Box<[u32; WORDS]>);

impl<const WORDS: usize> Hashes<WORDS> {
    fn new() -> Self {
        Self(Box::new([0; WORDS]))
    }

    /// All blanks hash alike.
    #[inline(always)]
    fn hash(bytes: [u8; 8], length: usize) -> usize {
        let mask = u64::from_le_bytes([SAME_BLANKS; 8]) >> (64 - 8 * length);
        let product = (u64::from_le_bytes(bytes) & mask).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (product >> (64 - (32 * WORDS).ilog2())) as usize
    }

    fn insert(&mut self, string: &[u8]) {
        let bytes = std::array::from_fn(|at| *string.get(at).unwrap_or(&0));
        let hash = Self::hash(bytes, string.len());
        self.0[hash / 32] |= 1 << (hash % 32);
    }

    #[inline(always)]
    fn has(&self, bytes: [u8; 8], length: usize) -> bool {
        let hash = Self::hash(bytes, length);
        self.0[hash / 32] >> (hash % 32) & 1 != 0
    }
}

pub struct Sieve {
    /// What the first byte of every match lies between.
    initials: (u8, u8),
    openings: Hashes<4096>,
    prefixes: Hashes<16384>,
}

impl Sieve {
    /// Each of the `openings` has `SHORT` bytes, and each prefix two or more.
    pub fn new(openings: &[String], prefixes: &[Vec<u8>]) -> Self {
        let mut sieve = Self {
            initials: (u8::MAX, 0),
            openings: Hashes::new(),
            prefixes: Hashes::new(),
        };
        for opening in openings.iter().map(String::as_bytes) {
            let (low, high) = sieve.initials;
            sieve.initials = (low.min(opening[0]), high.max(opening[0]));
            // Each way to set blanks among its bytes: a bit for each place that takes one of them.
            for places in (1..1 << SHORT).step_by(2) {
                let mut spaced = [0; SHORT];
                for (place, &byte) in ones(places).zip(opening) {
                    spaced[place] = byte;
                }
                sieve.openings.insert(&spaced);
            }
        }
        for prefix in prefixes {
            let length = LENGTHS.into_iter().rfind(|&length| length <= prefix.len());
            sieve.prefixes.insert(&prefix[..length.expect("two bytes")]);
        }
        sieve
    }

    /// Hands over the offsets where a match may begin, a stretch of the text at a time.
    pub fn sift(&self, text: &Folded, mut take: impl FnMut(usize, &[u16])) {
        let mut offsets = [0; STRETCH];
        for start in (0..text.len()).step_by(STRETCH) {
            let length = STRETCH.min(text.len() - start);
            let frame: &[u8; PADDING] = text.padded[start..].first_chunk().expect("padding");
            // The remainder changes nothing, but spares a check of the bounds.
            let from = |at: u16| {
                frame[1 + usize::from(at) % STRETCH..]
                    .first_chunk()
                    .expect("padding")
            };
            let count = dispatch!(Level::new(), simd => {
                let count = self.word_starts(simd, frame, length, &mut offsets);
                let opened = keep(&mut offsets[..count], #[inline(always)] |at| self.opens(from(*at)));
                keep(opened, #[inline(always)] |at| self.goes_on(simd, from(*at))).len()
            });
            take(start, &offsets[..count]);
        }
    }

    /// Lists and counts the bytes that could be an initial and are not inside a word. The `frame`
    /// begins one byte early.
    #[inline(always)]
    fn word_starts<S: Simd>(
        &self,
        simd: S,
        frame: &[u8],
        length: usize,
        offsets: &mut [u16; STRETCH],
    ) -> usize {
        let lanes = u8x64::from_fn(simd, |lane| lane as u8);
        let mut count = 0;
        for at in (0..length).step_by(BLOCK) {
            let before = u8x64::from_slice(simd, &frame[at..][..BLOCK]);
            let bytes = u8x64::from_slice(simd, &frame[at + 1..][..BLOCK]);
            let inside = between(before, (b'a', b'z')) & between(bytes, (b'a', b'z'));
            let starts = between(bytes, self.initials) & !inside;
            let (low, high) = lanes.compress(starts).widen();
            let (first, second) = offsets[count..][..BLOCK].split_at_mut(BLOCK / 2);
            (low + at as u16).store_slice(first);
            (high + at as u16).store_slice(second);
            count += starts.to_bitmask().count_ones() as usize;
        }
        count
    }

    #[inline(always)]
    fn opens(&self, bytes: &[u8; 16]) -> bool {
        self.openings
            .has(std::array::from_fn(|at| bytes[at]), SHORT)
    }

    /// Whether the bytes, without blanks and punctuation, begin with a prefix or are too few to tell.
    #[inline(always)]
    fn goes_on<S: Simd>(&self, simd: S, bytes: &[u8; 16]) -> bool {
        let bytes = u8x16::from_slice(simd, bytes);
        let mut wanted = (bytes & SAME_BLANKS).simd_ne(0);
        for mark in PUNCTUATION {
            wanted &= bytes.simd_ne(mark);
        }
        let packed = bytes.compress(wanted);
        let bare = std::array::from_fn(|at| packed[at]);
        LENGTHS
            .into_iter()
            .fold(bare[LONG - 1] == 0, |found, length| {
                found | self.prefixes.has(bare, length)
            })
    }
}

#[inline(always)]
fn between<S: Simd>(bytes: u8x64<S>, (low, high): (u8, u8)) -> mask8x64<S> {
    (bytes - low).simd_le(high - low)
}

/// `retain_mut` without a branch, which the processor would often guess wrong.
#[inline(always)]
pub fn keep<T: Copy>(items: &mut [T], mut wanted: impl FnMut(&mut T) -> bool) -> &mut [T] {
    let mut count = 0;
    for index in 0..items.len() {
        let mut item = items[index];
        let is_wanted = wanted(&mut item);
        items[count] = item;
        count += usize::from(is_wanted);
    }
    &mut items[..count]
}

/// Whether `byte` is not inside a word.
pub fn begins(before: u8, byte: u8) -> bool {
    !(before.is_ascii_lowercase() & byte.is_ascii_lowercase())
}

/// The numbers of the bits that are set.
fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(lowest)
    })
}
