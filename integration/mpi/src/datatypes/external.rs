//! The portable representation, `external32`: big-endian, with fixed sizes.

use rustc_apfloat::{
    Float, FloatConvert,
    ieee::{Quad, X87DoubleExtended},
};

use super::{Class, Primitive};
use crate::prelude::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Out,
    In,
}

pub fn convert(datatype: &Datatype, count: usize, mut from: &[u8], mut to: &mut [u8], direction: Direction) {
    datatype.each_run(count, &mut |primitive, copies| {
        let Primitive { size, external_size, .. } = primitive;
        let (taken, given) =
            if direction == Direction::Out { (size, external_size) } else { (external_size, size) };
        for _ in 0..copies * primitive.numbers() {
            let number = from.split_off(..taken).zip(to.split_off_mut(..given));
            let (from, to) = number.expect("the datatype gave both lengths");
            convert_number(primitive.class, from, to, direction);
        }
    });
}

fn convert_number(class: Class, from: &[u8], to: &mut [u8], direction: Direction) {
    let is_reversed = |native: Direction| direction == native && cfg!(target_endian = "little");
    let mut bytes = [0; 16];
    bytes[..from.len()].copy_from_slice(from);
    if is_reversed(Direction::Out) {
        bytes[..from.len()].reverse();
    }
    let unused = 128 - 8 * from.len();
    let bits = match class {
        Class::Signed => (i128::from_be_bytes(bytes) >> unused) as u128,
        _ => u128::from_be_bytes(bytes) >> unused,
    };
    let bits = match (class, direction) {
        (Class::Extended, Direction::Out) => {
            FloatConvert::<Quad>::convert(X87DoubleExtended::from_bits(bits), &mut false).value.to_bits()
        }
        (Class::Extended, Direction::In) => {
            FloatConvert::<X87DoubleExtended>::convert(Quad::from_bits(bits), &mut false).value.to_bits()
        }
        _ => bits,
    };
    to.copy_from_slice(&bits.to_be_bytes()[16 - to.len()..]);
    if is_reversed(Direction::In) {
        to.reverse();
    }
}
