//! Protobuf's wire format.

use super::layout::Type;
use crate::plan::Width;

pub(super) const VARINT: u8 = 0;
pub(super) const FIXED64: u8 = 1;
pub(super) const BYTES: u8 = 2;
pub(super) const FIXED32: u8 = 5;

impl Type {
    #[inline(always)]
    pub(super) fn wire_type(self) -> u8 {
        match self {
            Self::Bool | Self::Integer(_) | Self::Enum(_) => VARINT,
            Self::Double => FIXED64,
            Self::Float => FIXED32,
            Self::Text | Self::Message(_) => BYTES,
        }
    }
}

/// The bytes yet to be read. Each method gives nothing if they are cut off or malformed.
#[derive(Clone, Copy)]
pub(super) struct Wire<'a>(pub(super) &'a [u8]);

impl<'a> Wire<'a> {
    #[inline(always)]
    pub(super) fn varint(&mut self) -> Option<u64> {
        match self.0 {
            [byte @ ..0x80, rest @ ..] => {
                self.0 = rest;
                Some(u64::from(*byte))
            }
            _ => self.long_varint(),
        }
    }

    fn long_varint(&mut self) -> Option<u64> {
        let last = self.0.iter().take(10).position(|byte| *byte < 0x80)?;
        let bytes = self.0.split_off(..=last)?;
        let value = bytes.iter().rfold(0, |value, byte| value << 7 | u128::from(byte & 0x7f));
        value.try_into().ok()
    }

    /// A 32-bit field is read at 64 bits, so that a value too large is refused and never cut.
    #[inline(always)]
    pub(super) fn integer(&mut self, width: Width) -> Option<i128> {
        let bits = self.varint()?;
        Some(match width {
            Width::U32 | Width::U64 => bits.into(),
            _ => bits.cast_signed().into(),
        })
    }

    /// A field's number and wire type.
    #[inline(always)]
    pub(super) fn tag(&mut self) -> Option<(u64, u8)> {
        self.varint().map(|tag| (tag >> 3, tag as u8 & 7)).filter(|(number, _)| *number > 0)
    }

    #[inline(always)]
    pub(super) fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = usize::try_from(self.varint()?).ok()?;
        self.0.split_off(..length)
    }

    #[inline(always)]
    #[expect(
        unsafe_code,
        reason = "`from_utf8` is slow on short texts, and took a tenth of a call"
    )]
    pub(super) fn text(&mut self) -> Option<&'a str> {
        let bytes = self.bytes()?;
        if bytes.is_ascii() {
            // SAFETY: ASCII is valid UTF-8.
            return Some(unsafe { str::from_utf8_unchecked(bytes) });
        }
        str::from_utf8(bytes).ok()
    }

    #[inline(always)]
    pub(super) fn fixed<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    pub(super) fn skip(&mut self, wire_type: u8) -> Option<()> {
        match wire_type {
            VARINT => self.varint().map(drop),
            FIXED64 => self.fixed::<8>().map(drop),
            BYTES => self.bytes().map(drop),
            FIXED32 => self.fixed::<4>().map(drop),
            _ => None,
        }
    }
}
