pub(super) mod bruck;
pub(super) mod direct;

super::listed!(direct, bruck);
