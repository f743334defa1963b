pub(super) mod binomial;
pub(super) mod direct;
pub(super) mod doubling;
pub(super) mod slices;

super::listed!(direct, doubling, binomial, slices);
