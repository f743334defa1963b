pub(super) mod binomial;
pub(super) mod direct;

super::listed!(direct, binomial);
