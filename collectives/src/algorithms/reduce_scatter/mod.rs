pub(super) mod direct;
pub(super) mod doubling;

super::listed!(direct, doubling);
