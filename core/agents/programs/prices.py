"""The price of tokens, for programs that only count them."""


def price(model: str, input_tokens: int, output_tokens: int, *, cached: int = 0, stored: int = 0) -> float | None:
    """In US dollars; None for an unknown model. Of the input, `cached` came from the cache and `stored` went to it."""
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=input_tokens, output_tokens=output_tokens, cache_read_tokens=cached, cache_write_tokens=stored
    )
    try:
        return float(calc_price(usage, model).total_price)
    except (LookupError, ValueError):
        return None
