//! Floats as MLIR spells them, which is always exact.

use reknit_tensor::{DType, Tensor};

pub(super) fn spell(value: f64, dtype: DType) -> String {
    let tensor = |value| Tensor::splat(dtype, &[], value);
    if value.is_finite() {
        let (digits, exponent) = decimal(value, 6);
        let sign = if value.is_sign_negative() { "-" } else { "" };
        let short = format!("{sign}{}.{:0<6}e{exponent:+03}", &digits[..1], &digits[1..]);
        if short.parse().is_ok_and(|parsed| tensor(parsed) == tensor(value)) {
            return short;
        }
        let natural = natural(value, if dtype == DType::F64 { 17 } else { 9 });
        if natural.contains('.') {
            return format!("{sign}{natural}");
        }
    }
    bits(tensor(value).stored_bytes())
}

/// The bytes of one float, as a number in hex.
pub(super) fn bits(stored: &[u8]) -> String {
    const_hex::encode_upper_prefixed(stored.iter().rev().copied().collect::<Vec<u8>>())
}

/// The leading digits of `|value|`, without trailing zeros, and the exponent of the first.
fn decimal(value: f64, precision: usize) -> (String, i32) {
    let text = format!("{:.40e}", value.abs());
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    let (digits, mut exponent) = (mantissa.replace('.', ""), exponent.parse().unwrap_or(0));
    let mut leading: u64 = digits[..precision].parse().unwrap_or(0);
    if digits.as_bytes()[precision] >= b'5' && keeps_guard_digit(value, exponent, precision) {
        leading += 1;
        exponent += i32::from(leading == 10u64.pow(precision as u32));
    }
    (format!("{:0<1}", leading.to_string().trim_end_matches('0')), exponent)
}

/// LLVM first drops surplus digits by an estimate from the bit length of the exact decimal
/// significand, and rounds only if one is left over. So the last digit is sometimes cut instead.
fn keeps_guard_digit(value: f64, exponent: i32, precision: usize) -> bool {
    let (field, fraction) =
        ((value.to_bits() >> 52) as i32 & 0x7ff, value.to_bits() & ((1 << 52) - 1));
    let lowest_bit = field.max(1) - 1075 + (fraction | 1 << 52).trailing_zeros() as i32;
    let decimals = (-lowest_bit).max(0);
    let bits = (value.abs().log2() + f64::from(decimals) * std::f64::consts::LOG2_10) as i32 + 1;
    let dropped = (bits - (precision as i32 * 196 + 58) / 59).max(0) * 59 / 196;
    exponent + 1 + decimals - dropped > precision as i32
}

/// Plain notation, unless that takes more than three zeros of padding.
fn natural(value: f64, precision: usize) -> String {
    let (digits, exponent) = decimal(value, precision);
    let whole = exponent + 1;
    if exponent < -3 || whole > digits.len() as i32 + 3 || whole > precision as i32 {
        format!("{}.{:0<1}E{exponent:+}", &digits[..1], &digits[1..])
    } else if whole <= 0 {
        format!("0.{}{digits}", "0".repeat(-whole as usize))
    } else {
        match digits.split_at_checked(whole as usize) {
            Some((whole, fraction)) if !fraction.is_empty() => format!("{whole}.{fraction}"),
            _ => digits,
        }
    }
}
